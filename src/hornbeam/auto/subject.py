"""A blend as the subject of explanations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.auto.ensemble import Blend
from hornbeam.auto.parts import ForestPart, table_of
from hornbeam.data.features import Features
from hornbeam.data.info import Floats
from hornbeam.explain.subject import CountedTrees, Subject, refuse_base_margin
from hornbeam.explain.values import Rows
from hornbeam.model.model import Forest


@dataclass(kw_only=True)
class BlendSubject(Subject):
    blend: Blend
    threads: int

    def rows(self, features: Features) -> Rows:
        return Rows(features, table_of(self.blend.design.reader.read(features).features), self.schema)

    def margins(self, features: Features) -> Floats:
        return self.blend.units.margins(self.blend.learnt_margins(features, self.threads))

    def predictions(self, features: Features, base_margin: Any = None) -> Floats:
        refuse_base_margin(base_margin)
        return self.blend.units.predictions(self.blend.learnt_margins(features, self.threads))

    def exposures(self, features: Features, base_margin: Any) -> Floats | None:
        offset = self.blend.offset
        return self.rows(features).values(offset.column).numbers if offset and offset.is_exposure else None

    def shap_values(self, features: Features, background: Features | None, base_margin: Any = None) -> Floats:
        refuse_base_margin(base_margin)
        return self.blend.shap_values(features, self.threads, background)

    def counted_trees(self, features: Features) -> list[CountedTrees]:
        """Their first features are the user's own, as long as the design passes all of those on."""
        design = self.blend.design
        if not self.blend.units.objective.constant_hessian or len(design.passed) < self.schema.n_features:
            return []
        table = table_of(design.of(design.reader.read(features)))
        scorings = [
            part.booster.snapshot.scoring for part in self.blend.parts if isinstance(part, ForestPart)
        ]
        forests = [(each, forest) for each in scorings if isinstance(forest := each.model.learner, Forest)]
        return [
            CountedTrees(each, np.arange(len(forest.trees), dtype=np.int64), table)
            for each, forest in forests
        ]

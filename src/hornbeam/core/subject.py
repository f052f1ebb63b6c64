"""A booster as the subject of explanations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from hornbeam.core.snapshot import Snapshot
from hornbeam.data.align import align
from hornbeam.data.features import Features, read_features
from hornbeam.data.info import Floats
from hornbeam.data.records import by_name
from hornbeam.explain.subject import ScoredSubject, outputs_of, starting_margins
from hornbeam.explain.values import Rows
from hornbeam.matrix.dmatrix import DMatrix
from hornbeam.objectives import links
from hornbeam.predict.scoring import ALL_ROUNDS, Rounds


@dataclass(kw_only=True)
class BoosterSubject(ScoredSubject):
    snapshot: Snapshot
    reader: Callable[[Any], Features] = read_features

    def read(self, X: Any) -> Features:
        if isinstance(X, DMatrix):
            return X.features.whole("Explaining")
        return self.reader(by_name(X, self.schema.names))

    def rows(self, features: Features) -> Rows:
        return Rows(
            features, align(features, self.schema, unseen=self.snapshot.params.unseen_categories), self.schema
        )

    def predictions(self, features: Features, base_margin: Any = None) -> Floats:
        start = starting_margins(features, base_margin)
        margins = self.scoring.margins(self.rows(features).table, start, self.threads, self.rounds).T
        if self.outputs.classes is None:
            return self.snapshot.objective.transform(margins)
        return (links.LOGIT if self.outputs.size == 1 else links.SOFTMAX).outputs(margins)


def booster_subject(
    snapshot: Snapshot, rounds: Rounds = ALL_ROUNDS, classes: NDArray[Any] | None = None, **reading: Any
) -> BoosterSubject:
    model, objective, params = snapshot.model, snapshot.objective, snapshot.params
    # Covers add up hessians. A logistic loss's are alike too in the first round, when all rows have one margin.
    is_even = (
        params.scale_pos_weight == 1 and params.sampling_method == "uniform" and objective.task != "ranking"
    )
    is_even &= not model.extras.get("estimator", {}).get("class_weight")
    n_counted = snapshot.n_rounds if objective.constant_hessian else int(objective.link is links.LOGIT)
    return BoosterSubject(
        schema=model.schema,
        outputs=outputs_of(objective, model.n_outputs, classes),
        scoring=snapshot.scoring,
        threads=params.nthread,
        rounds=rounds,
        n_counted_rounds=n_counted * is_even,
        snapshot=snapshot,
        **reading,
    )

"""An estimator's rows on a cluster. Classes, codes and weights come out as one process would find them."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from distributed import Client
from numpy.typing import NDArray

from hornbeam.dask.partitions import Partitions, matched_partitions
from hornbeam.dask.waiting import results
from hornbeam.distributed.shards import in_partition
from hornbeam.estimators.labels import ClassLabels, read_labels
from hornbeam.sklearn.samples import Sample


@dataclass(frozen=True, eq=False)
class DaskSample(Sample):
    """Each method does to every partition what `Sample`'s does to the whole."""

    client: Client = field(kw_only=True)

    def with_labels_read(self, name: str) -> Self:
        """Computes all fields from one graph, so that what they share is computed once."""
        arrays = matched_partitions(**self.arrays())
        futures = iter(self.client.compute([each for partitions in arrays.values() for each in partitions]))
        computed: dict[str, Any] = {
            key: Partitions(next(futures) for _ in own) for key, own in arrays.items()
        }
        return replace(self, **computed)

    def some_labels(self) -> NDArray[Any]:
        found = results(
            self.client, self.client.map(_distinct, range(len(self.label)), self.label, pure=False)
        )
        return np.concatenate([each for each in found if len(each)] or found)

    def encoded(self, classes: ClassLabels, name: str) -> Self:
        numbers = range(len(self.label))
        codes = self.client.map(_encode, numbers, self.label, by_code=classes.by_code, name=name, pure=False)
        return replace(self, label=Partitions(codes))

    def class_counts(self, n_classes: int) -> NDArray[Any]:
        counts = self.client.map(_count, self.label, n_classes=n_classes, pure=False)
        return np.sum(results(self.client, counts), axis=0)

    def class_totals(self, n_classes: int) -> NDArray[np.float64]:
        totals: Any = np.zeros(n_classes)
        for codes, weights in zip(self.label, self._weights(), strict=True):
            totals = self.client.submit(_add_weights, totals, codes, weights, pure=False)
        return results(self.client, [totals])[0]

    def weighted(self, factors: NDArray[np.float64]) -> Self:
        weights = self.client.map(_weigh, self.label, self._weights(), factors=factors, pure=False)
        return replace(self, weight=Partitions(weights))

    def _weights(self) -> list[Any]:
        return self.weight or [None] * len(self.label)


def _distinct(number: int, y: Any) -> NDArray[Any]:
    with in_partition(number):
        given = read_labels(y)
        classes = ClassLabels.fit(given)  # it refuses what cannot be classes, before that travels
        present = classes.by_code[np.unique(classes.encode(given)).astype(np.intp)]
        return present if given.ndim == 1 else present[:, None]


def _encode(number: int, y: Any, by_code: NDArray[Any], name: str) -> NDArray[Any]:
    with in_partition(number):
        return ClassLabels(by_code).encode(read_labels(y, name), name)


def _count(codes: NDArray[Any], n_classes: int) -> NDArray[Any]:
    return Sample(None, codes).class_counts(n_classes)


def _add_weights(totals: NDArray[np.float64], codes: NDArray[Any], weights: Any) -> NDArray[Any]:
    """Goes on adding row by row from the totals so far, which gives the bits of one pass over all the rows."""
    weights = Sample(None, codes, weights).row_weights()
    return np.bincount(np.append(np.arange(len(totals)), codes).astype(np.intp), np.append(totals, weights))


def _weigh(codes: NDArray[Any], weights: Any, factors: NDArray[np.float64]) -> NDArray[np.float64]:
    return Sample(None, codes, weights).weighted(factors).weight

"""A classifier's labels on a cluster: their classes, codes and weights, as one process would find them."""

from typing import Any

import numpy as np
from distributed import Client
from numpy.typing import NDArray

from hornbeam.dask.partitions import Partitions, matched_partitions
from hornbeam.dask.waiting import results
from hornbeam.distributed.shards import in_partition
from hornbeam.sklearn import labels
from hornbeam.sklearn.samples import Sample


def computed(client: Client, sample: Sample) -> Sample:
    """All fields come from one graph, so that what they share is computed once."""
    fields = matched_partitions(**sample._asdict())
    futures = iter(client.compute([each for partitions in fields.values() for each in partitions]))
    return Sample(**{name: Partitions(next(futures) for _ in own) for name, own in fields.items()})


def distinct_labels(client: Client, given: Partitions) -> NDArray[Any]:
    """A few labels that have the classes, and the number of dimensions, of them all."""
    found = results(client, client.map(_distinct, range(len(given)), given, pure=False))
    return np.concatenate([each for each in found if len(each)] or found)


def _distinct(number: int, y: Any) -> NDArray[Any]:
    with in_partition(number):
        given = labels.read_labels(y)
        classes = labels.find_classes(given)  # refuses what cannot be classes, before it travels
        present = classes[np.unique(labels.encode(given, classes)).astype(np.intp)]
        return present if given.ndim == 1 else present[:, None]


def encoded(client: Client, sample: Sample, classes: NDArray[Any], name: str) -> Sample:
    codes = client.map(
        _encode, range(len(sample.label)), sample.label, classes=classes, name=name, pure=False
    )
    return sample._replace(label=Partitions(codes))


def _encode(number: int, y: Any, classes: NDArray[Any], name: str) -> NDArray[Any]:
    with in_partition(number):
        return labels.encode(labels.read_labels(y, name), classes, name)


def counts(client: Client, sample: Sample, n_classes: int) -> NDArray[Any]:
    """The number of labels of each class. `sample` has codes for labels."""
    return np.sum(results(client, client.map(_count, sample.label, n_classes=n_classes, pure=False)), axis=0)


def _count(codes: NDArray[Any], n_classes: int) -> NDArray[Any]:
    return np.bincount(codes.ravel().astype(np.intp), minlength=n_classes)


def weighed(client: Client, sample: Sample, classes: NDArray[Any], class_weight: Any) -> Sample:
    """`sample` has codes for labels."""
    weights = sample.weight or [None] * len(sample.label)
    if isinstance(class_weight, str) and class_weight == "balanced":
        running: Any = np.zeros(len(classes))
        for codes, own in zip(sample.label, weights, strict=True):
            running = client.submit(_add_masses, running, codes, own, pure=False)
        (masses,) = results(client, [running])
        share = masses.sum() / (np.count_nonzero(masses) or 1)
        class_weight = {label: mass and share / mass for label, mass in zip(classes, masses, strict=True)}
    found = client.map(_weigh, sample.label, weights, rule=_Rule(class_weight, classes), pure=False)
    return sample._replace(weight=Partitions(found))


class _Rule:
    """Dask would search a bare dictionary for tasks."""

    def __init__(self, class_weight: Any, classes: NDArray[Any]) -> None:
        self.class_weight, self.classes = class_weight, classes


def _weigh(codes: NDArray[Any], weight: Any, rule: _Rule) -> NDArray[np.float64]:
    return labels.weigh_classes(rule.class_weight, rule.classes, codes, weight)


def _add_masses(totals: NDArray[np.float64], codes: NDArray[Any], weight: Any) -> NDArray[Any]:
    """Goes on adding row by row from the totals so far, which gives the bits of one pass over all the rows."""
    every = np.arange(len(totals))
    weights = labels.weigh_classes({}, every, codes, weight)
    return np.bincount(np.append(every, codes).astype(np.intp), np.append(totals, weights))

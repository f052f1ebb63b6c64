"""The rows that `fit` is given."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hornbeam.errors import XGBoostError


class Sample(NamedTuple):
    """One training or evaluation set. The fields have `DMatrix`'s names."""

    data: Any
    label: Any
    weight: Any = None
    base_margin: Any = None
    group: Any = None
    qid: Any = None

    def is_same(self, other: "Sample") -> bool:
        return all(mine is theirs for mine, theirs in zip(self, other, strict=True))


def evaluation_samples(eval_set: Any, **per_set: Sequence[Any] | None) -> list[Sample]:
    """`per_set` gives `Sample`'s other fields, in order, under the names that `fit` has for them."""
    pairs = [] if eval_set is None else list(eval_set)
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise XGBoostError("`eval_set` must be a list of (X, y) pairs, such as [(X_valid, y_valid)].")
    fields = []
    for name, values in per_set.items():
        if values is not None and len(values) != len(pairs):
            raise XGBoostError(
                f"`{name}` has {len(values)} entries, but `eval_set` has {len(pairs)}. Give one for each."
            )
        fields.append([None] * len(pairs) if values is None else values)
    return [Sample(*pair, *rest) for pair, *rest in zip(pairs, *fields, strict=True)]

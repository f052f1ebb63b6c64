"""The largest model that a file may hold. Whatever is not listed costs memory only as the file grows."""

from hornbeam.errors import XGBoostError

MAX_NESTING = 32
MAX_FEATURES = 2**27
MAX_OUTPUTS = 2**20
MAX_NODES = 2**31 - 1  # in all trees together
MAX_CATEGORIES = 2**24  # a feature's categories, and its largest code plus one, as in XGBoost
MAX_SET_BITS = 2**33  # in all categorical splits together; each needs as many as its last category's position


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise XGBoostError(f"the model has {count:,} {what}, and a model file's limit is {limit:,}")

"""The version stamp on a pickled estimator."""

from typing import Any

from hornbeam.errors import XGBoostError

_STAMP = "_hornbeam_pickle"
_VERSION = 1


def stamped(state: dict[str, Any]) -> dict[str, Any]:
    return state | {_STAMP: _VERSION}


def unstamped(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes alone. A newer release's pickle is refused, since they may mean something else there."""
    if state.get(_STAMP, 0) > _VERSION:
        raise XGBoostError("This estimator was pickled by a newer Hornbeam. Upgrade, or use `save_model`.")
    return {name: value for name, value in state.items() if name != _STAMP}

"""Settings that apply to every call, unless a parameter overrides them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any

from hornbeam.errors import XGBoostError

_DEFAULTS: dict[str, Any] = {"nthread": 0, "use_cuda_async_pool": False, "use_rmm": False, "verbosity": 1}

# Each thread has its own settings, as in XGBoost, so one thread's `config_context` cannot leak into another.
_settings: ContextVar[dict[str, Any]] = ContextVar("hornbeam_config", default=_DEFAULTS)


def get_config() -> dict[str, Any]:
    """The calling thread's settings."""
    return dict(_settings.get())


def set_config(**new_config: Any) -> None:
    """Change the calling thread's `verbosity` (0 to 3) or `nthread` (0 means all cores).

    `use_rmm` and `use_cuda_async_pool` are kept for XGBoost's sake. `None` leaves a setting as it is.
    """
    checked = {name: _checked(name, value) for name, value in new_config.items() if value is not None}
    _settings.set(get_config() | checked)


@contextmanager
def config_context(**new_config: Any) -> Iterator[None]:
    """Apply `set_config` inside a `with` block, and restore every setting after it."""
    before = get_config()
    set_config(**new_config)
    try:
        yield
    finally:
        _settings.set(before)


def _checked(name: str, value: Any) -> int | bool:
    if name not in _DEFAULTS:
        raise XGBoostError(f"Unknown setting `{name}`. The settings are {', '.join(_DEFAULTS)}.")
    if isinstance(_DEFAULTS[name], bool):
        if value not in (False, True):
            raise XGBoostError(f"`{name}` must be True or False; got {value!r}.")
        return bool(value)
    if not isinstance(value, Integral):
        raise XGBoostError(f"`{name}` must be an integer; got {value!r}.")
    if name == "verbosity" and not 0 <= int(value) <= 3:
        raise XGBoostError(f"`verbosity` must be from 0 to 3; got {value}.")
    return int(value)

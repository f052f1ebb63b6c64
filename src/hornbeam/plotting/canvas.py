"""What the plots share: their libraries, their axes, and labels that stay short and literal."""

from collections import Counter
from contextlib import AbstractContextManager
from contextvars import ContextVar
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hornbeam.explain import Explainable
from hornbeam.model.model import Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Without these, Matplotlib would read a name such as "$a^b$" as mathematics or TeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
LONGEST_LABEL = 44
BLUE, RED, GREY = "#3B6FB6", "#C8453B", "#8C8C8C"


def require(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f"This plot needs {package}: pip install {package}") from error


_is_off_screen = ContextVar("is_off_screen", default=False)


def off_screen() -> AbstractContextManager[object]:
    """In this block, new figures are kept from pyplot, so that they need no display and no notebook shows them."""
    return _is_off_screen.set(True)


def new_axes(width: float, height: float) -> "Axes":
    """Makes axes in a new figure of this size in inches, laid out to leave room for labels."""
    make = (
        require("matplotlib.figure").Figure if _is_off_screen.get() else require("matplotlib.pyplot").figure
    )
    return make(figsize=(width, height), layout="constrained").subplots()


def set_grid(ax: "Axes", visible: bool) -> None:
    ax.grid(alpha=0.3)
    ax.grid(visible)
    ax.set_axisbelow(True)


def model_of(fitted: Any) -> Model:
    booster = fitted.get_booster() if hasattr(fitted, "get_booster") else fitted
    if isinstance(booster, Explainable) and not hasattr(booster, "snapshot"):
        raise ValueError(
            f"This plot needs a Booster or an XGB estimator, which {type(fitted).__name__} is not."
        )
    if not isinstance(getattr(booster, "model", None), Model):
        raise ValueError(f"Expected a trained Booster or estimator, not {type(fitted).__name__}.")
    return booster.model


def shortened(text: str, longest: int = LONGEST_LABEL) -> str:
    """Puts a label on one line, and cuts a long one in the middle, since names tend to differ at their ends."""
    text = " ".join(text.splitlines())
    half = longest // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}"


def row_labels(names: list[str]) -> list[str]:
    """Shortens the names, except where that would make two of them alike."""
    labels = [shortened(name) for name in names]
    counts = Counter(labels)
    return [label if counts[label] == 1 else name for name, label in zip(names, labels, strict=True)]


def width_beside(labels: list[str]) -> float:
    """A figure's width in inches that leaves the plot itself room beside these labels."""
    return min(5.5 + 0.085 * max(map(len, labels)), 24)


def number(value: float) -> str:
    """Formats a number to about four digits, with no exponent unless it is extreme."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def label_axes(ax: "Axes", title: str | None, xlabel: str | None, ylabel: str | None) -> None:
    """Sets those that are not None, as plain text."""
    for text, place in ((title, ax.set_title), (xlabel, ax.set_xlabel), (ylabel, ax.set_ylabel)):
        if text is not None:
            place(text, **LITERAL)

"""What the plots share: their libraries, their axes, and labels that stay short and literal."""

from collections import Counter
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hornbeam.model.model import Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Without these, Matplotlib would read a name such as "$a^b$" as mathematics or TeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
LONGEST_LABEL = 44


def require(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f"This plot needs {package}: pip install {package}") from error


def new_axes(width: float, height: float) -> "Axes":
    """Makes axes in a new figure of this size in inches, laid out to leave room for labels."""
    return require("matplotlib.pyplot").subplots(figsize=(width, height), layout="constrained")[1]


def set_grid(ax: "Axes", visible: bool) -> None:
    ax.grid(alpha=0.3)
    ax.grid(visible)
    ax.set_axisbelow(True)


def model_of(fitted: Any) -> Model:
    booster = fitted.get_booster() if hasattr(fitted, "get_booster") else fitted
    if not isinstance(getattr(booster, "model", None), Model):
        raise ValueError(f"Expected a trained Booster or estimator, not {type(fitted).__name__}.")
    return booster.model


def shortened(text: str) -> str:
    """Puts a label on one line, and cuts a long one in the middle, since names tend to differ at their ends."""
    text = " ".join(text.splitlines())
    half = LONGEST_LABEL // 2
    return text if len(text) <= LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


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

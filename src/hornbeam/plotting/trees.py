"""One tree as a graph."""

import textwrap
from io import BytesIO
from typing import TYPE_CHECKING, Any

from hornbeam.errors import XGBoostError
from hornbeam.model.dumps import Style, digraph
from hornbeam.model.outline import FeatureMap, FilePath, Leaf, Split, outline
from hornbeam.model.tree import FLOAT32_MAX
from hornbeam.plotting.canvas import LONGEST_LABEL, model_of, new_axes, number, require, shortened

if TYPE_CHECKING:
    import graphviz
    from matplotlib.axes import Axes

_MOST_ITEMS = 12
_LINE_LENGTH = 36
_LONGEST_SIDE = 60  # inches; a bigger tree is scaled down to this
_GRAPHVIZ_DPI = 96


def to_graphviz(
    booster: Any,
    fmap: FilePath = "",
    num_trees: int | None = None,
    rankdir: str | None = None,
    yes_color: str | None = None,
    no_color: str | None = None,
    condition_node_params: dict[str, Any] | None = None,
    leaf_node_params: dict[str, Any] | None = None,
    with_stats: bool = False,
    tree_idx: int = 0,
    **kwargs: Any,
) -> "graphviz.Source":
    """A Graphviz graph of tree `tree_idx` (once called `num_trees`) of an estimator or a Booster.

    Categories are shown by name, `with_stats` adds gains and covers, and `fmap` is as for `Booster.get_score`. As in
    XGBoost, `yes_color` marks the branch that missing values take, and `no_color` the other. `condition_node_params`
    and `leaf_node_params` are Graphviz's attributes for splits and leaves. `rankdir` and other keywords are its
    attributes for the graph, such as `size="8,8"`.
    """
    model = model_of(booster)
    trees = model.forest("Drawing a tree").trees
    if num_trees is not None and tree_idx not in (0, num_trees):
        raise XGBoostError(
            "`num_trees` and `tree_idx` both choose the tree, and disagree. Give only `tree_idx`."
        )
    index = tree_idx if num_trees is None else num_trees
    if not -len(trees) <= index < len(trees):
        raise IndexError(f"`tree_idx` is {index}, but the model has {len(trees)} trees.")
    style = Style(
        kwargs | ({"rankdir": rankdir} if rankdir else {}),
        condition_node_params or {"shape": "box", "style": "rounded"},
        leaf_node_params or {"shape": "box", "style": "filled", "fillcolor": "#EEEEEE"},
        yes_color or Style.yes_color,
        no_color or Style.no_color,
    )
    nodes = outline(trees[index], FeatureMap(model.schema, fmap))
    return require("graphviz").Source(digraph(nodes, lambda node: _label(node, with_stats), style))


def plot_tree(
    booster: Any,
    fmap: FilePath = "",
    num_trees: int | None = None,
    rankdir: str | None = None,
    ax: "Axes | None" = None,
    with_stats: bool = False,
    tree_idx: int = 0,
    **kwargs: Any,
) -> "Axes":
    """Draws what `to_graphviz` gives for these arguments on `ax`, and returns it. It runs Graphviz's `dot`.

    Without `ax`, the figure is as large as its text needs.
    """
    kwargs.setdefault("size", f"{_LONGEST_SIDE},{_LONGEST_SIDE}")
    graph = to_graphviz(booster, fmap, num_trees, rankdir, with_stats=with_stats, tree_idx=tree_idx, **kwargs)
    image = require("matplotlib.image").imread(BytesIO(graph.pipe(format="png")))
    ax = ax or new_axes(max(2, image.shape[1] / _GRAPHVIZ_DPI), max(1, image.shape[0] / _GRAPHVIZ_DPI))
    ax.imshow(image)
    ax.set_axis_off()
    return ax


def _label(node: Leaf | Split, with_stats: bool) -> str:
    # Only a word too long for any label is broken.
    words = [
        piece
        for word in _question(node).split()
        for piece in textwrap.wrap(word, LONGEST_LABEL + 2, break_on_hyphens=False)
    ]
    lines = textwrap.wrap(" ".join(words), _LINE_LENGTH, break_long_words=False, break_on_hyphens=False)
    if with_stats:
        lines += [f"gain={number(node.gain)}"] if isinstance(node, Split) else []
        lines += [f"cover={number(node.cover)}"]
    return "\n".join(lines)


def _question(node: Leaf | Split) -> str:
    if isinstance(node, Leaf):
        values = _listed([number(value) for value in node.values])
        return f"leaf={values}" if len(node.values) == 1 else f"leaf=[{values}]"
    if node.categories is not None:
        if not node.categories and node.missing == node.yes:
            return f"{node.name} is missing"
        return f"{node.name} in {{{_listed([shortened(str(category)) for category in node.categories])}}}"
    if node.threshold is None:
        return node.name
    if abs(node.threshold) >= FLOAT32_MAX:
        return f"{node.name} is {'present' if node.threshold > 0 else 'missing'}"
    return f"{node.name} < {node.threshold_text}"


def _listed(items: list[str]) -> str:
    rest = [f"… {len(items) - _MOST_ITEMS} more"] if len(items) > _MOST_ITEMS else []
    return ", ".join(items[:_MOST_ITEMS] + rest)

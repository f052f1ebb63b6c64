"""A model as text, JSON or Graphviz's dot, in XGBoost's forms. Dumps are for reading; they cannot be loaded.

In dot, every name and value is quoted, so that it stays text.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from hornbeam.errors import XGBoostError
from hornbeam.model.model import Linear, Model
from hornbeam.model.outline import FeatureMap, FilePath, Leaf, Split, outline


@dataclass(frozen=True)
class Style:
    graph: Mapping[str, Any] = field(default_factory=dict)
    splits: Mapping[str, Any] = field(default_factory=dict)
    leaves: Mapping[str, Any] = field(default_factory=dict)
    yes_color: str = "#0000FF"  # as in XGBoost, this marks the way that missing values take
    no_color: str = "#FF0000"


def digraph(nodes: list[Leaf | Split], label: Callable[[Leaf | Split], str], style: Style) -> str:
    lines = ["digraph {", "    graph [ rankdir=TB ]"]
    lines += [f"    graph [ {_attributes({key: value})}]" for key, value in style.graph.items()]
    for node in nodes:
        look = style.leaves if isinstance(node, Leaf) else style.splits
        lines += ["", f"    {node.id} [ label={_label(label(node))} {_attributes(look)}]"]
        if isinstance(node, Split):
            lines += [_edge(node, child, style) for child in (node.left, node.right)]
    return "\n".join([*lines, "}"])


def _edge(split: Split, child: int, style: Style) -> str:
    answer = ("yes" if child == split.yes else "no") + ", missing" * (child == split.missing)
    color = style.yes_color if child == split.missing else style.no_color
    return f'    {split.id} -> {child} [label="{answer}" color={_quoted(color)}]'


def _attributes(attributes: Mapping[str, Any]) -> str:
    names = (key if re.fullmatch(r"[A-Za-z_]+", key) else _quoted(key) for key in attributes)
    pairs = zip(names, attributes.values(), strict=True)
    return "".join(f"{name}={_quoted(value)} " for name, value in pairs)


def _label(text: str) -> str:
    return _quoted(text.replace("&", "&amp;"))  # Graphviz reads entities even in plain labels


def _quoted(value: Any) -> str:
    text = re.sub("[\x00-\x09\x0b-\x1f\ud800-\udfff]", "\ufffd", str(value))
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


Nodes = list[Leaf | Split]


def dump(model: Model, fmap: FilePath = "", with_stats: bool = False, dump_format: str = "text") -> list[str]:
    """Dumps each tree as a string. `dot` may be followed by a colon and XGBoost's JSON object of Graphviz options."""
    kind, _, options = dump_format.partition(":")
    if kind not in ("text", "json", "dot"):
        raise XGBoostError(f"`dump_format` must be text, json or dot; got {dump_format!r}.")
    if isinstance(model.learner, Linear):
        return [_linear(model.learner, kind)]
    write: Callable[[Nodes], str]
    if kind == "dot":
        write = partial(digraph, label=partial(_dot_label, with_stats=with_stats), style=_style(options))
    else:
        write = partial(_text if kind == "text" else _json, with_stats=with_stats)
    features = FeatureMap(model.schema, fmap)
    return [write(outline(tree, features)) for tree in model.learner.trees]


def _question(node: Leaf | Split, escape: Callable[[str], str]) -> str:
    if isinstance(node, Leaf):
        numbers = [f"{value:.9g}" for value in node.values]
        shown = numbers if len(numbers) <= 3 else [*numbers[:2], "...", numbers[-1]]
        return f"leaf={shown[0]}" if len(shown) == 1 else f"leaf=[{', '.join(shown)}]"
    name = escape(node.name)
    if node.codes is not None:
        return f"{name}:{{{','.join(map(str, node.codes))}}}"
    return name if node.is_indicator else f"{name}<{node.threshold_text}"


def _as_in_json(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)[1:-1]


def _on_one_line(name: str) -> str:
    return name.replace("\n", "\\n").replace("\r", "\\r").replace("\t", "\\t")


def _stats(node: Leaf | Split, template: str) -> str:
    gain = template.format("gain", f"{node.gain:.9g}") if isinstance(node, Split) else ""
    return gain + template.format("cover", f"{node.cover:.9g}")


def _text(nodes: Nodes, with_stats: bool) -> str:
    lines = []
    for node in nodes:
        line = _question(node, _as_in_json)
        if isinstance(node, Split):
            missing = "" if node.is_indicator else f",missing={node.missing}"
            line = f"[{line}] yes={node.yes},no={node.no}{missing}"
        lines.append("\t" * node.depth + f"{node.id}:{line}{_stats(node, ',{}={}') if with_stats else ''}\n")
    return "".join(lines)


def _json(nodes: Nodes, with_stats: bool) -> str:
    pieces = []
    for node, next_depth in zip(nodes, [node.depth for node in nodes[1:]] + [0], strict=True):
        stats = " " + _stats(node, ', "{}": {}') if with_stats else ""
        pieces.append("  " * (node.depth + 1) + f'{{ "nodeid": {node.id}, ')
        if isinstance(node, Split):
            pieces.append(_json_split(node) + (stats or " ") + ', "children": [\n')
            continue
        numbers = ", ".join(f"{value:.9g}" for value in node.values)
        pieces.append('"leaf": ' + (numbers if len(node.values) == 1 else f"[{numbers}]") + stats + " }")
        pieces += ["\n" + "  " * depth + "]}" for depth in range(node.depth, next_depth, -1)]
        pieces.append(", \n" if next_depth else "")
    return "".join(pieces)


def _json_split(split: Split) -> str:
    head = f'"depth": {split.depth}, "split": {json.dumps(split.name, ensure_ascii=False)}'
    ways = f'"yes": {split.yes}, "no": {split.no}'
    if split.is_indicator:
        return f"{head}, {ways}"
    condition = split.threshold_text if split.codes is None else split.codes
    return f'{head}, "split_condition": {condition}, {ways}, "missing": {split.missing}'


def _dot_label(node: Leaf | Split, with_stats: bool) -> str:
    return _question(node, _on_one_line) + (_stats(node, "\n{}={}") if with_stats else "")


def _style(options: str) -> Style:
    try:
        given = json.loads(options) if options else {}
        keys = "graph_attrs", "condition_node_params", "leaf_node_params"
        looks = (dict(given.get(key, {})) for key in keys)
        return Style(next(looks), next(looks), next(looks), **given.get("edge", {}))
    except ValueError, TypeError, AttributeError:
        raise XGBoostError(f"`dump_format` has bad Graphviz options: {options!r}.") from None


def _linear(linear: Linear, kind: str) -> str:
    bias = [f"{value:g}" for value in linear.bias.ravel().tolist()]
    weights = [f"{value:g}" for value in linear.coefficients.ravel().tolist()]
    if kind == "text":
        return "\n".join(["bias:", *bias, "weight:", *weights, ""])
    if kind == "dot":
        raise XGBoostError("A gblinear model has no trees to draw; dump it as text or json.")
    listed = ",\n      ".join
    return (
        f'  {{ "bias": [\n      {listed(bias)}\n    ],\n    "weight": [\n      {listed(weights)}\n    ]\n  }}'
    )

"""A tree in Graphviz's dot language. Every name and value is quoted, so that it stays text."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hornbeam.model.outline import Leaf, Split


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
    return "".join(
        f"{name}={_quoted(value)} " for name, value in zip(names, attributes.values(), strict=True)
    )


def _label(text: str) -> str:
    return _quoted(text.replace("&", "&amp;"))  # Graphviz reads entities even in plain labels


def _quoted(value: Any) -> str:
    text = re.sub("[\x00-\x09\x0b-\x1f\ud800-\udfff]", "\ufffd", str(value))
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

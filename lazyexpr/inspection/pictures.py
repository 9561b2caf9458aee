"""Graphviz pictures. Making one needs only the Python package; rendering it needs the `dot` program."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from lazyexpr.compiler.plan.steps import Steps
from lazyexpr.expression import operations
from lazyexpr.expression.program import Entry

if TYPE_CHECKING:
    from graphviz import Digraph

_COLOURS = {
    "container": "#e8e8e8",
    "mapper": "#d6e8fa",
    "reduce": "#fde0c5",
    "scan": "#d8f0d3",
    "complex": "#e9d9f3",
}
_FONT = {"fontname": "Helvetica", "fontsize": "10"}


def draw_expression(entries: Sequence[Entry], results: Collection[int]) -> Digraph:
    picture = _blank("expression")
    for position, entry in enumerate(entries):
        _node(picture, f"n{position}", entry, is_result=position in results)
        for operand in entry.inputs:
            picture.edge(f"n{operand}", f"n{position}")
    return picture


def draw_plan(steps: Steps, labels: Sequence[Sequence[str]]) -> Digraph:
    """An entry that two kernels both compute appears in each. Memory lies between the clusters."""
    picture, entries = _blank("plan"), steps.entries
    for position, entry in enumerate(entries):
        if entry.op is operations.LOAD:
            _node(picture, f"memory{position}", entry)
    computed_at: dict[int, str] = {}
    for number, (step, label) in enumerate(zip(steps.steps, labels, strict=True)):
        inside = _cluster(picture, number, label, entries, step.account.computes)
        for position, name in inside.items():
            for operand in entries[position].inputs:
                picture.edge(inside.get(operand, f"memory{operand}"), name)
        computed_at |= inside
        for position in step.account.stores:
            is_result = position in steps.outputs
            lines = ["result" if is_result else "temporary", str(entries[position].layout)]
            picture.node(f"memory{position}", _text(lines), **_style("container", is_result))
            source = computed_at[position]
            if not inside:  # it finishes a fold that an earlier kernel split
                picture.edge(source, f"step{number}")
                source = f"step{number}"
            picture.edge(source, f"memory{position}", _text(textwrap.wrap(steps.cuts.get(position, ""), 32)))
    return picture


def _cluster(
    picture: Digraph, number: int, label: Sequence[str], entries: Sequence[Entry], computes: Sequence[int]
) -> dict[int, str]:
    """Draw one step's entries with their scalars, and return the name of each."""
    scalars = {x for p in computes for x in entries[p].inputs if entries[x].op is operations.SCALAR}
    names = {position: f"step{number}_{position}" for position in sorted({*computes, *scalars})}
    style = {"style": "rounded", "color": "#808080"}
    with picture.subgraph(name=f"cluster_{number}", graph_attr=style) as cluster:
        # A node, since edges go round those but straight through a cluster's own label.
        cluster.node(f"caption{number}", _text(label, r"\l") + r"\l", shape="plaintext", style="")
        for position, name in names.items():
            _node(cluster, name, entries[position])
        if not names:
            cluster.node(f"step{number}", "combine tiles", fillcolor=_COLOURS["reduce"])
    return names


def _blank(name: str) -> Digraph:
    from graphviz import Digraph  # only pictures should pay for the import

    node_style = _FONT | {"shape": "box", "style": "filled,rounded", "color": "#606060"}
    return Digraph(name, graph_attr=_FONT | {"ranksep": "0.3"}, node_attr=node_style, edge_attr=_FONT)


def _node(picture: Digraph, name: str, entry: Entry, is_result: bool = False) -> None:
    kind = operations.kind(entry.op)
    if entry.op is operations.SCALAR:
        picture.node(name, _text([f"scalar {entry.layout.dtype}"]), style="", shape="plaintext", height="0.2")
    else:
        picture.node(
            name, _text([operations.name(entry.op), f"{kind}: {entry.layout}"]), **_style(kind, is_result)
        )


def _style(kind: str, is_result: bool) -> dict[str, str]:
    style = {"fillcolor": _COLOURS[kind], "penwidth": "2" if is_result else "1"}
    return style | {"shape": "cylinder", "style": "filled"} if kind == "container" else style


def _text(lines: Iterable[str], separator: str = r"\n") -> str:
    """A label in which nothing is markup: no escape sequence, HTML table or entity."""
    from graphviz import escape, nohtml

    return nohtml(separator.join(escape(line.replace("&", "&amp;")) for line in lines))  # type: ignore[no-any-return]

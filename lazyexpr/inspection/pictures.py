"""Graphviz pictures. Making one needs only the Python package; rendering it needs the `dot` program."""

from __future__ import annotations

import itertools
import textwrap
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from lazyexpr.compiler.plan.steps import Account, Steps
from lazyexpr.inspection import words
from lazyexpr.inspection.boxes import Box, boxes
from lazyexpr.inspection.sketch import Item, Memory
from lazyexpr.inspection.source import Source

if TYPE_CHECKING:
    from graphviz import Digraph

_COLOURS = {
    "container": "#e8e8e8",
    "mapper": "#d6e8fa",
    "reduce": "#fde0c5",
    "scan": "#d8f0d3",
    "complex": "#e9d9f3",
    "composition": "#fdf5c4",
}
_FONT = {"fontname": "Helvetica", "fontsize": "11"}
_CAPTION = {"shape": "plaintext", "style": "", "fontsize": "10"}
_WIDEST_LINE = 140  # characters
_MOST_BOXES_ABREAST = 8
_MOST_EDGES_FROM_AN_INPUT = 8  # more would hide the rest, so its name in each formula must do


class Stage(NamedTuple):
    """One statement of a plan."""

    steps: Steps
    items: list[Item]
    destinations: list[tuple[Memory, str]]  # of its first few outputs, each with the view that is written
    kept: int  # how many of its last outputs nobody asked for, but live tensors will need
    captions: list[list[str]]  # for each step


class _Picture:
    def __init__(self, name: str) -> None:
        from graphviz import Digraph  # only pictures should pay for the import

        self.graph = Digraph(
            name,
            graph_attr=_FONT | {"ranksep": "0.28", "nodesep": "0.22"},
            node_attr=_FONT
            | {"shape": "box", "style": "filled,rounded", "color": "#606060", "height": "0.3"},
            edge_attr=_FONT | {"color": "#505050", "arrowsize": "0.7"},
        )
        self.latest: dict[object, str] = {}  # the cylinder that holds each array's present contents
        self._ids = (f"n{number}" for number in itertools.count())
        self._inputs: dict[str, Memory] = {}
        self._files: set[str] = set()
        self._edges: dict[str, dict[tuple[str, str], None]] = defaultdict(dict)  # ordered sets

    def node(
        self,
        lines: Iterable[str],
        style: dict[str, str],
        inside: Digraph | None = None,
        is_flush_left: bool = False,
    ) -> str:
        label = _text(lines, r"\l") + r"\l" if is_flush_left else _text(lines)
        (inside or self.graph).node(name := next(self._ids), label, **style)
        return name

    def edge(self, start: str, end: str, label: str = "") -> None:
        self._edges[start][end, label] = None

    def holder(self, memory: Memory) -> str:
        if memory.identity not in self.latest:
            self.latest[memory.identity] = name = next(self._ids)
            self._inputs[name] = memory
        return self.latest[memory.identity]

    def draw(
        self,
        items: Sequence[Item],
        found: Mapping[int, Box],
        earlier: Mapping[int, str],
        results: Collection[int] = (),
        inside: Digraph | None = None,
    ) -> dict[int, str]:
        """Returns the name of each box. `earlier` has those of the operands that are drawn already."""
        names: dict[int, str] = {}
        self._files |= {item.source.line.file for item in items if item.source and not item.memory}
        for position, box in found.items():
            item, positions = box.item, (position, *box.siblings)
            facts = ", ".join(dict.fromkeys(str(items[p].layout) for p in positions)) + self._place(
                item.source
            )
            style = _style(box.kind, any(p in results for p in positions))
            if item.is_backward:
                style |= {"color": "#c03030", "fontcolor": "#801818"}
            lines = [*box.formula.split("\n"), box.note, facts]
            names |= dict.fromkeys(positions, self.node(lines, style, inside, "\n" in box.formula))
        for position, box in found.items():
            for operand, mark in box.operands.items():
                memory = items[operand].memory
                start = self.holder(memory) if memory else names.get(operand) or earlier.get(operand)
                if start:  # or else it is a piece of a join that another kernel covers
                    self.edge(start, names[position], mark)
        return names

    def _place(self, source: Source | None) -> str:
        if not source:
            return ""
        is_only_file = self._files <= {source.line.file}
        return f" · line {source.line.number}" if is_only_file else f" · {words.places([source.line])}"

    def finish(self) -> Digraph:
        names = [memory.name for memory in self._inputs.values()]
        for name, memory in self._inputs.items():
            lines = [memory.name or "input", str(memory.layout)]
            if memory.source and (memory.is_computed or not memory.name):
                how = "computed already" if memory.is_computed else "made"
                where = f" in {memory.source.text}" if memory.source.text and not memory.name else ""
                lines[1:] = [how + where, lines[1] + self._place(memory.source)]
            readers = len(self._edges[name])
            if readers > _MOST_EDGES_FROM_AN_INPUT and memory.name and names.count(memory.name) == 1:
                lines.append(f"read by {readers} boxes")
                self._edges[name] = {next(iter(self._edges[name])): None}
            self.graph.node(name, _text(lines), **_style("container"))
        for start, ends in self._edges.items():
            for end, label in ends:
                self.graph.edge(start, end, _text(textwrap.wrap(label, 36)) if label else None)
        return self.graph


def draw_expression(items: Sequence[Item], results: Collection[int], expand: bool) -> Digraph:
    picture = _Picture("expression")
    found = boxes(items, range(len(items)), results, expand)
    if _breadth(found) > _MOST_BOXES_ABREAST:  # boxes are wide and low, so many of them stack better
        picture.graph.graph_attr["rankdir"] = "LR"
    picture.draw(items, found, {}, results)
    for item in (items[position] for position in results):
        if item.memory:
            whole = picture.holder(item.memory)
            if item.text:
                lines = [(item.memory.name or "input") + item.text, str(item.layout)]
                picture.edge(whole, picture.node(lines, _style("mapper", is_result=True)))
    return picture.finish()


def _breadth(found: Mapping[int, Box]) -> int:
    depths: dict[int, int] = {}
    for position, box in found.items():
        depths[position] = 1 + max((depths.get(operand, 0) for operand in box.operands), default=0)
    return max(Counter(depths.values()).values(), default=0)


def draw_plan(stages: Iterable[Stage], expand: bool) -> Digraph:
    """An entry that two kernels both compute appears in each. Memory lies between the clusters."""
    picture, numbers = _Picture("plan"), itertools.count()
    for stage in stages:
        computed: dict[int, str] = {}
        in_memory: dict[int, str] = {}
        written: dict[object, str] = {}
        cleared = ""
        for step, caption in zip(stage.steps.steps, stage.captions, strict=True):
            account = step.account
            # A split fold is computed by one kernel and stored by the next.
            stored = {*stage.steps.outputs, *stage.steps.cuts}
            found = boxes(stage.items, account.computes, stored, expand)
            style = {"style": "rounded", "color": "#808080"}
            with picture.graph.subgraph(name=f"cluster_{next(numbers)}", graph_attr=style) as cluster:
                # A node, since edges go round those but straight through a cluster's own label.
                picture.node(caption, _CAPTION, cluster, is_flush_left=True)
                computed |= picture.draw(stage.items, found, in_memory, inside=cluster)
                last = "" if found else picture.node([chore(account)], _style("reduce"), cluster)
            if cleared and found:
                picture.edge(cleared, computed[max(found)])
            cleared = "" if account.bytes_read else last
            for position in account.stores:
                if last:
                    picture.edge(computed[position], last)
                if position not in in_memory:
                    in_memory[position] = _draw_store(picture, stage, position, written)
                reason = stage.steps.cuts.get(position, "")
                picture.edge(last or computed[position], in_memory[position], reason and f" cut: {reason}")
        picture.latest |= written
    return picture.finish()


def chore(account: Account) -> str:
    """What a kernel is for that has no operation of its own."""
    return "combines the partial results" if account.bytes_read else "clears the bins"


def _draw_store(picture: _Picture, stage: Stage, position: int, written: dict[object, str]) -> str:
    item, outputs = stage.items[position], stage.steps.outputs
    is_result = position in outputs[: len(outputs) - stage.kept]
    identity: object
    if position in outputs[: len(stage.destinations)]:
        memory, view = stage.destinations[outputs.index(position)]
        title, identity = f"written to {memory.name or 'an array'}{view}", memory.identity
    else:
        role = "result" if is_result else "kept" if position in outputs else "temporary"
        title, identity = f"{item.name} ({role})" if item.name else role, item.identity or position
    lines = [title, f"{item.layout} · {words.size(item.layout.nbytes)}"]
    written[identity] = picture.node(lines, _style("container", is_result))
    return written[identity]


def _style(kind: str, is_result: bool = False) -> dict[str, str]:
    style = {"fillcolor": _COLOURS[kind], "penwidth": "2" if is_result else "1"}
    return style | {"shape": "cylinder", "style": "filled"} if kind == "container" else style


def _text(lines: Iterable[str], separator: str = r"\n") -> str:
    """A label in which nothing is markup: no escape sequence, HTML table or entity."""
    from graphviz import escape, nohtml

    rows = (
        line[start : start + _WIDEST_LINE] for line in lines for start in range(0, len(line), _WIDEST_LINE)
    )
    return nohtml(separator.join(escape(row.replace("&", "&amp;")) for row in rows))  # type: ignore[no-any-return]

"""Write docs/reference.md, the table of what fuses, and the operator table's stub for type checkers.

    python -m scripts.write_reference

All are made from the package itself. A test fails while any is out of date.
"""

import inspect
import re
import textwrap
from pathlib import Path

import numpy as np

import lazyexpr as lx
from lazyexpr.api.functions.elementwise import FUNCTIONS
from scripts import list_fused

ROOT = Path(__file__).parent.parent

HEADER = "| Name | Meaning |\n|---|---|"
INTRODUCTION = """\
# API reference

The names on this page are public, and so are those of [`lazyexpr.numpy`](numpy.md), the import of
[`lazyexpr.dask`](libraries.md#tensors-as-chunks), the [settings](guide.md#settings) and the
[stored formats](storage.md). All other modules (`api`, `engine`, `plan` and so on) are internal and may
change in any release. So may the wording of messages, plans and generated code.

An array argument may be a tensor, an ndarray, a number or nested lists. `axis`, `dtype`, `order`,
`keepdims` and `out` mean what they do in NumPy, and `device` is `"cpu"`, `"cuda"` or `"cuda:N"`.
`help()` has more to say about some functions.

<!-- Written by `python -m scripts.write_reference` from the docstrings: edit those. -->
"""


def signature(function, is_method=False):
    """As in a `def`, without annotations and without `self`."""
    parameters = [
        each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()
    ]
    text = str(inspect.Signature(parameters[is_method:]))
    return re.sub(r"dtype\('(\w+)'\)", r"\1", text).replace("'", '"')


def members(owner):
    """The public attributes of a module, a class or an instance."""
    names = owner.__all__ if inspect.ismodule(owner) else [name for name in dir(owner) if name[0] != "_"]
    return {name: getattr(owner, name) for name in names}


def summary(value):
    """The first paragraph of the docstring, with what Markdown would misread escaped."""
    text = inspect.getdoc(value).partition("\n\n")[0].replace("\n", " ")
    return re.sub(r"(`.*?`)|[*|]", lambda match: match[1] or "\\" + match[0], text)


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def table(entries, prefix="", are_methods=False):
    """A row for each object, under all its names."""
    names_of = {}
    for name, value in entries.items():
        names_of.setdefault(value, []).append(prefix + name)
    rows = [HEADER]
    for value, (name, *aliases) in names_of.items():
        is_called = inspect.isfunction(value) or value is lx.random.Generator
        name += signature(value, are_methods) if is_called else ""
        rows.append(f"| {listed([name, *aliases])} | {summary(value)} |")
    return "\n".join(rows)


def families():
    """The package's names, under the comments that divide its `__all__`."""
    source = Path(lx.__file__).read_text().partition("__all__ = [")[2].partition("\n]")[0]
    for title, names in re.findall(r'^ +# (.*)\n((?: +".*\n?)+)', source, re.MULTILINE):
        yield title, {name: getattr(lx, name) for name in re.findall(r'"(\w+)"', names)}


def tensor_section():
    attributes = members(lx.Tensor)
    from_numpy = [name for name, value in attributes.items() if "numpy.ndarray" in value.__doc__]
    shared = [name for name, value in attributes.items() if value.__doc__ == getattr(lx, name, lx).__doc__]
    shared = [name for name in shared if callable(attributes[name])]
    own = {name: value for name, value in attributes.items() if name not in from_numpy + shared}
    yield "## Attributes and methods of a tensor"
    yield table(dict(sorted(own.items(), key=lambda item: callable(item[1]))), "t.", are_methods=True)
    yield f"These methods are the functions of the same name: {listed(shared)}."
    yield f"NumPy computes these, as [fallbacks](numpy.md#what-falls-back): {listed(from_numpy)}."
    yield "Tensors have ndarray's operators, indexing, iteration and conversions to numbers."


def results():
    """What `explain`, `stats` and `profile` return, by the names that the reference gives them."""
    plan = lx.explain(lx.arange(2) + 1)
    with lx.profile() as profile:
        lx.arange(2).tolist()
    found = {"plan": plan, "kernel": plan.kernels[0], "stats": lx.stats()}
    return found | {"profile": profile, "row": profile.lines[0]}


def results_section():
    plan, kernel, stats, profile, row = (listed(members(each)) for each in results().values())
    yield f"A [plan](fusion.md) has {plan}. Each of its kernels has {kernel}."
    yield f"The [counters](guide.md#seeing-what-happened) are {stats}."
    yield f"A [profile](profiling.md) has {profile}. Each of its lines has {row}."


def module_section(module):
    yield f"## `{module.__name__}`"
    yield summary(module)
    rows = table(members(module))
    if module is lx.random:
        rows += table(members(module.Generator), "generator.", are_methods=True).removeprefix(HEADER)
    yield rows


def sections():
    for title, entries in families():
        if title == "Modules":
            for module in entries.values():
                yield from module_section(module)
            continue
        yield f"## {title}"
        constants = [name for name, x in entries.items() if not callable(x) or x in np.sctypeDict.values()]
        if constants:
            yield f"These are NumPy's own: {listed(constants)}."
        entries = {name: value for name, value in entries.items() if name not in constants}
        yield table(entries | FUNCTIONS if "where" in entries else entries)
        if "Tensor" in entries:
            yield from tensor_section()
        if "Plan" in entries:
            yield from results_section()


def reference():
    blocks = (block if block[0] == "|" else textwrap.fill(block, 105) for block in sections())
    return "\n".join([INTRODUCTION, "\n\n".join(blocks), ""])


def stub():
    lines = [
        "# Written by `python -m scripts.write_reference` from the operator table: edit that.",
        "",
        "from typing import Any",
        "",
        "from lazyexpr.api.tensor import Tensor",
        "",
        "__all__ = [  # noqa: RUF022",
        *(f'    "{name}",' for name in FUNCTIONS),
        "]",
    ]
    for name, function in FUNCTIONS.items():
        *operands, _ = inspect.signature(function).parameters
        parameters = "".join(f"{operand}: Any, " for operand in operands)
        lines += [
            "",
            f"def {name}({parameters}/, out: Any = None) -> Tensor:",
            f'    """{function.__doc__}"""',
        ]
    return "\n".join([*lines, ""])


FILES = {
    "docs/reference.md": reference,
    "lazyexpr/api/functions/from_table.pyi": stub,
    "docs/numpy.md": list_fused.page,
}

if __name__ == "__main__":
    for path, text in FILES.items():
        (ROOT / path).write_text(text())

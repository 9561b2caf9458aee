"""What the pictures say."""

import gc
import random
import re
import runpy
import shutil
import sys
import types
import weakref
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest

import lazyexpr as lx
from lazyexpr import callers
from lazyexpr.engine.statements import Statement
from lazyexpr.inspection.report import part_of
from lazyexpr.inspection.subscripts import view_text
from tests.checks import noise, run_python

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="rendering needs Graphviz")


@pytest.fixture(autouse=True)
def after_no_long_loop():
    callers.keeps_origins = True


def tensor(*shape):
    return lx.asarray(noise(shape), copy=True)


def labels(picture):
    """The lines of each box, by its name."""
    found = re.findall(r'^\s*(n\d+) \[label="(.*?)(?<!\\)"', picture.source, re.MULTILINE)
    return {name: re.split(r"\\[nl]", label) for name, label in found}


def titles(picture):
    return sorted(lines[0] for lines in labels(picture).values())


@pytest.mark.parametrize("shared", [None, 6, 300], ids=["private", "copied", "sealed"])
def test_inputs_constants_and_views_read_as_written(shared):
    u = lx.asarray(noise((shared, shared))) if shared else tensor(6, 6)
    picture = lx.graph(u[1:-1, ::2] - 0.1, 2 / u.T, lx.where(u > 1, u, -3), (u * 2)[1:4, None] + 1, grid=u)
    assert set(titles(picture)) == {
        *("grid", "grid[1:-1, ::2] - 0.1", "2.0 / grid.T", "grid > 1.0", "where(□, grid, -3.0)"),
        *("grid * 2.0", "□[1:4, None] + 1.0"),
    }


def test_operands_without_names_are_numbered_on_their_edges():
    a = tensor(4)
    picture = lx.graph(lx.exp(a) / lx.log(a), a=a)
    marks = re.findall(r'(n\d+) -> n\d+ \[label="?(.)', picture.source)
    assert {labels(picture)[start][0]: mark for start, mark in marks} == {"exp(a)": "①", "log(a)": "②"}
    assert "① / ②" in titles(picture)


def test_the_text_of_any_view_gives_that_view():
    rng = random.Random(0)
    for _ in range(1500):
        base = np.arange(120).reshape(rng.choice([(4, 5, 6), (10, 12), (1, 120), (2, 1, 60)]))
        view = base = rng.choice([base, base.T, base[::-1]])
        for _ in range(rng.randint(1, 3)):
            keys = [0, -1, None, slice(1, None), slice(-1), slice(None, None, rng.choice([1, 2, -1, -3]))]
            changed = (
                view[(*rng.choices(keys, k=view.ndim // 2 + bool(view.ndim)), ...)] if view.ndim < 2 else view
            )
            changed = changed[(*rng.choices(keys, k=changed.ndim), ...)] if changed.size else view
            view = changed.transpose(rng.sample(range(changed.ndim), changed.ndim)) if changed.size else view
        whole, part = lx.asarray(base)._node, lx.asarray(view)._node
        text = view_text(whole.layout, part.layout, part.address - whole.address, None)
        np.testing.assert_array_equal(eval(f"base{text}"), view, text, strict=True)


def test_a_composition_is_one_box_that_an_option_opens():
    x = tensor(4, 5)
    spread = lx.nn.softmax(lx.roll(x, 1, 0), axis=1).var(axis=0)
    boxes = ["lx.nn.softmax(□, axis=1)", "lx.roll(x, 1, 0)", "spread = □.var(axis=0)", "x"]
    assert titles(lx.graph(spread, x=x)) == boxes
    opened = list(labels(lx.graph(spread, expand=True)).values())
    assert ["exp(□)", "in softmax"] in [lines[:2] for lines in opened] and len(opened) > 10


def test_each_turn_of_a_loop_has_its_own_box():
    x = tensor(4)
    for _ in range(3):
        x = lx.round(x, 2)
    assert titles(lx.graph(x)).count("x = lx.round(x, 2)") == 3


def test_a_very_long_expression_is_drawn(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"y = ({' + '.join(['x'] * 450)}).var()")
    x = tensor(3)
    found = labels(lx.graph(runpy.run_path(str(script), {"x": x})["y"], x=x)).values()
    assert any(lines[1].startswith("computed already in x + x") for lines in found)


def test_names_need_no_source_file():
    source = run_python(
        "x = lx.ones((4, 6)); print(ascii(lx.graph(x[1:-1, ::2].var(axis=0) @ x[:3]).source))"
    )
    assert "var(x[1:-1, ::2])" in source and " @ x[:-1]" in source


def test_a_gradient_names_what_it_differentiates():
    x, w = lx.asarray(noise((4, 3))), tensor(3, 2)
    lines = list(labels(lx.graph(lx.grad(lambda w: lx.nn.softmax(x @ w).var())(w), x=x)).values())
    assert ["x.T @ □", "gradient of x @ w"] in [each[:2] for each in lines]
    assert {"lx.nn.softmax(□)", "gradient of lx.nn.softmax(□)"} <= {each[0] for each in lines}


def loops_in(picture):
    found = [lines for lines in labels(picture).values() if lines[1].startswith("from ")]
    return [[line.strip() for line in lines[:-2]] for lines in found]


def test_a_loop_is_one_box_that_shows_its_body_in_the_user_s_words():
    a = tensor(4)
    last, turns = lx.while_loop(lambda x, n: x > 0.5, lambda x, n: (x / (a + 1), n + 1), (a, 0))
    body = ["from x, n = a, 0", "stop unless x > 0.5", "x, n = x / □, n + 1"]
    for picture in (lx.graph(last, -turns, a=a), lx.explain(last, -turns, a=a).graph()):
        assert loops_in(picture) == [["last, turns = while_loop", *body]] and "-turns" in titles(picture)
    assert loops_in(lx.graph(turns, a=a)) == [["_, turns = while_loop", *body]]


def test_a_loop_s_state_does_not_take_the_name_of_what_it_reads():
    def smooth(level, price):
        return level / 2 + price

    a = tensor(4)
    smoothed = lx.recurrence(smooth, 0.0, a)  # inside an assert, older pytest would blur its position
    assert loops_in(lx.graph(smoothed, a=a))[0][-1] == "level = level / 2.0 + a"
    assert loops_in(lx.graph(smoothed, level=a))[0][-1] == "s1 = s1 / 2.0 + level"


def test_what_two_calls_share_stays_inside_both():
    u = tensor(4, 4)
    found = titles(lx.graph(lx.roll(u, 1, 0) + lx.roll(u, -1, 0), u=u))
    assert found == ["lx.roll(u, -1, 0)", "lx.roll(u, 1, 0)", "u", "□ + □"]


@pytest.mark.parametrize("order", [1, -1])
def test_the_user_s_own_operation_is_shown_though_a_call_has_the_same(order):
    x = tensor(4, 5)
    parts = [lambda: x.var(1, keepdims=True), lambda: (x - x.mean(1, keepdims=True)) / 3][::order]
    found = titles(lx.graph(*(part() for part in parts), x=x))
    assert {"x - □", "□ / 3.0", "x.mean(1, keepdims=True)", "x.var(1, keepdims=True)"} <= set(found)


def test_an_input_without_a_name_takes_the_one_that_it_is_read_by():
    def layer(model, x, scale, rows, rest):
        gate, bias = x @ model.weights, lx.exp(scale)
        return lx.where(0 < rest, gate - bias, rows.T[1:, 0]) + model.spread.var(axis=0)  # noqa: SIM300

    model = types.SimpleNamespace(weights=tensor(3, 2), spread=tensor(5, 2))
    result = layer(model, tensor(4, 3), tensor(2), tensor(7, 3), tensor(4, 1))
    assert set(titles(lx.graph(result))) >= {
        *("gate = x @ model.weights", "bias = exp(scale)", "model.spread", "rest > 0.0"),
        "where(①, ②, rows.T[1:, 0])",
    }


def test_a_view_does_not_lend_its_name_to_its_base():
    whole = tensor(4, 4)

    def doubled(half):
        return half[1:] * 2, half * 3

    assert {"w[1:2] * 2.0", "w[:2] * 3.0"} <= set(titles(lx.graph(*doubled(whole[:2]), w=whole)))
    kept = [tensor(4, 4)]
    assert {"input[1:2] * 2.0", "input[:2] * 3.0"} <= set(titles(lx.graph(*doubled(kept[0][:2]))))


def test_a_selection_shows_its_mask_on_the_line_that_wrote_it():
    v = lx.asarray(np.linspace(0, 1, 100), copy=True)
    large = (v * 3)[v > 0.5]
    line = f"line {sys._getframe().f_lineno - 1}"
    found = {lines[0]: lines[1:] for lines in labels(lx.graph(large, v=v)).values()}
    assert found["input"] == ["computed already in (v * 3)[v > 0.5]", f"bool[100] · {line}"]
    assert found["large = □[input]"][-1].endswith(line)


def test_each_kernel_of_a_histogram_says_what_it_does():
    counts = np.histogram(tensor(100_000), 8, (0, 1))[0]
    assert {"clears the bins", "combines the partial results"} <= set(titles(lx.explain(counts).graph()))


def test_a_large_graph_has_few_boxes_and_loses_no_operation():
    a, b = tensor(4), tensor(4)
    results = [lx.sin(a * k - (b - k)) / -((b + k) ** (a / k)) for k in range(2, 27)]
    found = titles(lx.graph(*results, a=a, b=b))
    assert len(found) == 27 and "sin(a * 7.0 - (b - 7.0)) / -(b + 7.0) ** (a / 7.0)" in found


def test_a_plan_shows_lines_bytes_and_cuts_and_holds_no_memory():
    v = tensor(1000, 8)
    halved = v / 2
    plan = lx.explain(halved.T @ halved, samples=v)
    storage = weakref.ref(v._node.storage)
    del v, halved
    gc.collect()
    text = " ".join(" ".join(lines) for lines in labels(plan.graph()).values())
    assert f"test_pictures.py:{plan.kernels[0].lines[0].number}  halved = v / 2" in text and not storage()
    assert "62.5 KiB in, 62.5 KiB out" in text and "halved = samples / 2.0" in text
    assert "cut: matmul is a library call" in plan.graph().source


def test_a_kernel_may_cover_only_some_pieces_of_a_join():
    plan = lx.explain(lx.pad(lx.empty((1000, 1000)) * 2, 1) + 1)
    assert plan.graph().source.count("subgraph") == len(plan.steps) > 2


def test_a_later_statement_reads_what_an_earlier_one_wrote():
    u = tensor(8)
    statements = [Statement([(u[1:]._node, (u[1:] * 2)._node)], []), Statement([], [(u + 1)._node])]
    picture = lx.Plan([part_of(statement, {"u": u}) for statement in statements]).graph()
    names = {lines[0]: name for name, lines in labels(picture).items()}
    assert f"{names['written to u[1:]']} -> {names['u + 1.0']}" in picture.source


def test_a_fused_call_s_picture_has_its_parameters_views_and_updates():
    @lx.fuse
    def step(grid):
        around = grid[2:] + grid[:-2]
        grid[1:-1] += around

    plan = step.explain(np.ones((40, 8)))
    text = " ".join(titles(plan.graph()))
    assert "written to grid[1:-1]" in text and "[2:] + " in text and "[:-2]" in text
    assert len({line for kernel in plan.kernels for line in kernel.lines}) == 2


def test_a_fused_call_s_picture_names_the_arrays_that_its_arguments_hold():
    class Body:
        @lx.fuse(strict=True)
        def step(self, forces, scales):
            self.x += np.sort(forces["wind"]) * scales[1]

    body = Body()
    body.x = np.ones(3)
    found = titles(Body.step.explain(body, {"wind": np.ones(3)}, (2.0, np.ones(3))).graph())
    assert {"sort(forces['wind'])", "temporary 1 * scales[1]", "written to self.x"} <= set(found)


def test_a_long_loop_of_small_statements_stops_recording_lines_until_another_runs():
    a = tensor(3, 1, 7)
    for _ in range(1001):
        a[...] = a * a
    assert lx.explain(a + 1).kernels[0].lines == []
    a[...] = a - a
    assert len(lx.explain(a + 1).kernels[0].lines) == 1


def test_only_a_tensor_takes_a_name():
    with pytest.raises(TypeError, match="x= must name a Tensor, not ndarray"):
        lx.graph(tensor(3), x=np.ones(3))


@needs_dot
@pytest.mark.parametrize("text", ['"] a -> b [label="', "<b>x</b>&amp;", "\\N{a|b}\\", "</svg><script>"])
def test_names_and_source_stay_text(text, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"y = x.var() + x  # {text}\n")
    x = tensor(3)
    y = runpy.run_path(str(script), {"x": x})["y"]
    plan = lx.explain(y, **{text: x})
    drawn = ElementTree.fromstring(lx.graph(y, **{text: x}).pipe(format="svg"))
    page = ElementTree.fromstring(f"<div>{plan._repr_html_()}</div>")
    for picture in (drawn, page):
        assert {text, f"y = □ + {text}"} <= set(picture.itertext())
        assert not any(element.tag.endswith(("script", "}b")) for element in picture.iter())
    assert any(line.endswith(f"# {text}") for line in page.itertext()) and page[0].text == str(plan)
    assert "mathjax_ignore" in page[1].get("class")


def test_a_plan_shows_its_text_in_a_notebook_without_the_dot_program():
    assert run_python("print(lx.explain(lx.ones(3) + 1)._repr_html_())", PATH="").startswith("<pre>1 kernel")

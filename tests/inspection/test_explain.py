"""Plans as text and pictures."""

import re
import shutil
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest

import lazyexpr as lx
from scripts import draw_pictures
from tests.checks import assert_same, counting, ramp, run_python


def two_kernels():
    x = lx.ones((256, 512), np.float32)
    return lx.cumsum(lx.exp(x - x.mean(axis=0)), axis=1) @ x.T


def test_explaining_runs_and_compiles_nothing():
    result = two_kernels()
    with counting() as work:
        plan = lx.explain(result)
        assert str(plan) and plan.graph().source and lx.graph(result).source and plan.kernels[0].assembly
    assert work.launches == work.compiles == work.library_calls == 0 and result.kind == "complex"


def test_the_plan_is_what_then_runs():
    result = two_kernels()
    plan = lx.explain(result)
    with counting() as work:
        lx.evaluate(result)
    assert (work.launches, work.library_calls) == (len(plan.kernels), len(plan.steps) - len(plan.kernels))
    assert work.temporary_bytes == plan.temporary_bytes > 0
    assert str(lx.explain(result)).startswith("nothing to run")


def test_a_kernel_reports_its_work_and_its_code():
    a, b = lx.ones((256, 512), np.float32), lx.ones(512, np.float32)
    plan = lx.explain((a * b).sum(axis=1))
    (kernel,) = plan.kernels
    assert kernel.fused == ["multiply", "sum over axis 1"]
    assert (kernel.bytes_read, kernel.bytes_written) == (a.nbytes + b.nbytes, 256 * 4)
    assert re.search(r"rows of 256, sweep of 512 in \d+ lanes", kernel.schedule) and kernel.schedule in str(
        plan
    )
    assert (
        "multiply" in kernel.ir
        and re.search(r"fmul <\d+ x float>", kernel.llvm_ir)
        and "mul" in kernel.assembly
    )


def test_only_tensors_can_be_explained():
    with pytest.raises(TypeError, match="ndarray"):
        lx.explain(np.ones(3))


def test_pictures_are_built_without_the_dot_program():
    assert (
        run_python("print(lx.explain(lx.ones(3) + 1).graph().source.count('subgraph cluster'))", PATH="")
        == "1"
    )


@pytest.mark.skipif(not shutil.which("dot"), reason="rendering needs Graphviz")
def test_the_plan_s_picture_has_a_cluster_for_each_step_and_displays_inline():
    plan = lx.explain(two_kernels(), lx.ones(1_000_000).sum())
    svg = ElementTree.fromstring(plan.graph()._repr_mimebundle_()["image/svg+xml"])
    assert sum(group.get("class") == "cluster" for group in svg.iter()) == len(plan.steps) == 5
    assert "library call" in " ".join(svg.itertext())


def test_the_manual_s_plan_and_pictures_are_up_to_date():
    page, pictures = draw_pictures.rerun()
    advice = "run python -m scripts.draw_pictures"
    assert page == draw_pictures.PAGE.read_text(), advice
    assert len(pictures) > 2
    for path, picture in pictures.items():
        assert f"({path.name})" in page and path.read_text().endswith(draw_pictures.stamp(picture)), advice


# A function's name, and how it is shown.
NAMES = {
    name: name
    for name in (
        'a" color=red] x -> y [label="',
        "<b>bold</b>",
        "<script>&amp;&#65;",
        "\\N\\G\\l{a|b}\\",
        "größe∑",
    )
}
NAMES |= {
    "a\nret void\n; b": r"a\nret void\n; b",
    "nul\0\x1b\ud800": r"nul\x00\x1b\ud800",
    "n" * 20_000: "n" * 80,
}


def scan_named(name, xp=lx):
    def combine(left, right):
        return left + right

    combine.__name__ = name
    return lx.scan(combine, xp.asarray(ramp(3, 8)), 0, axis=1)[:, ::2] * 2  # the cut names it too


@pytest.mark.parametrize(("name", "shown"), NAMES.items(), ids=range(len(NAMES)))
def test_a_name_stays_one_piece_of_text_and_reaches_no_generated_code(xp, name, shown):
    result = scan_named(name, xp)
    plan, plain = lx.explain(result), lx.explain(scan_named("neutral", xp))
    assert shown in str(plan) and str(plan) == str(plain).replace("neutral", shown)
    assert [kernel.ir for kernel in plan.kernels] == [k.ir.replace("neutral", shown) for k in plain.kernels]
    assert [kernel.llvm_ir for kernel in plan.kernels] == [kernel.llvm_ir for kernel in plain.kernels]
    assert_same(result, ramp(3, 8).cumsum(axis=1)[:, ::2] * 2)


@pytest.mark.skipif(not shutil.which("dot"), reason="rendering needs Graphviz")
@pytest.mark.parametrize(("name", "shown"), NAMES.items(), ids=range(len(NAMES)))
@pytest.mark.parametrize("draw", [lx.graph, lambda x: lx.explain(x).graph()], ids=["expression", "plan"])
def test_a_name_stays_text_in_a_picture(draw, name, shown):
    def elements(name):
        svg = ElementTree.fromstring(draw(scan_named(name)).pipe(format="svg"))
        return [(element.tag, element.get("class"), element.text or "") for element in svg.iter()]

    expected = [(*kind, text.replace("neutral", shown)) for *kind, text in elements("neutral")]
    assert elements(name) == expected and any(shown in text for *_, text in expected)

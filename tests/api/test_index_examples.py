"""The stencil and the segmented sum of examples/, against SciPy and NumPy."""

import runpy
from pathlib import Path

import matplotlib.image
import numpy as np
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal

import lazyexpr as lx
from tests.support import host


def example(name):
    return runpy.run_path(Path(__file__).parents[2] / "examples" / f"{name}.py")


def test_heat_diffuses_as_scipy_says_in_one_kernel_a_step(xp):
    heat = example("heat_equation")
    (u,) = lx.evaluate(heat["hot_spots"](xp.size(100, 24), xp.device))
    expected = host(u).astype(float)
    for _ in range(5):
        expected += heat["RATE"] * scipy.ndimage.laplace(expected, mode="constant")
    assert_allclose(host(heat["diffuse"](u, 5)), expected, atol=1e-4)
    assert len(lx.explain(heat["step"](u)).kernels) == 1


def test_the_heat_example_cools_and_draws_the_plate(tmp_path, capsys):
    example("heat_equation")["main"](tmp_path / "heat.png", 64, (0, 200))
    first, last = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert 0 < last < first == 100
    assert matplotlib.image.imread(tmp_path / "heat.png").std() > 0.1


def test_segmented_sums_restart_at_each_key(xp):
    rng, size = np.random.default_rng(0), xp.size(300_000, 3_000)
    keys, values = np.sort(rng.integers(0, 40, size)), rng.integers(0, 100, size)
    totals = example("segmented_sum")["segmented_cumsum"](xp.asarray(values), xp.asarray(keys))
    assert len(lx.explain(totals).kernels) == 1
    assert_array_equal(host(totals), np.concat([values[keys == key].cumsum() for key in range(40)]))


def test_the_segmented_example_reports_each_shop(capsys):
    example("segmented_sum")["main"]()
    rng = np.random.default_rng(0)
    sold = np.bincount(np.sort(rng.integers(0, 5, 1_000_000)), rng.integers(1, 100, 1_000_000))
    expected = [f"shop {shop} sold {total:.0f}" for shop, total in enumerate(sold)]
    assert capsys.readouterr().out.splitlines()[-5:] == expected

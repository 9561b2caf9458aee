"""Philox against its published answers, and the distributions against SciPy's tests."""

import numpy as np
import pytest
from scipy import stats

import lazyexpr as lx
from examples import option_price
from lazyexpr.api.core.handle import result
from lazyexpr.api.core.maps import mapped
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.random import Generator
from tests.support import host

# Random123's known answers for Philox4x32-10: four counter words, two key words, four result words.
KNOWN_ANSWERS = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]
SIGNIFICANCE = 1e-3


def test_known_answers(xp):
    words = np.array([[int(word, 16) for word in line.split()] for line in KNOWN_ANSWERS], "<u4")
    *inputs, first, second = words.view("<u8").T
    most = np.full(3, 2**64 - 1, np.uint64)
    # The largest count makes the second half show in the carry, and the normal draw needs all of it.
    blocks = [int(a) << 64 | int(b) for a, b in zip(first, second, strict=True)]
    units = ((np.stack([first, second]) >> 13) + 0.5) / 2**51
    normal = np.sqrt(-2 * np.log(units[0])) * np.sin(np.pi * (units[1] - 0.5))
    for name, extra, want, tolerance in [
        ("philox", [], first, 0),
        ("philox_below", [most], [block * (2**64 - 1) >> 128 for block in blocks], 0),
        ("philox_normal64", [], normal, 1e-15),
        ("philox_normal32", [], normal, 1e-6),
    ]:
        operator, operands = OPERATORS[name], [*inputs, *extra]
        for got in (
            host(result(mapped(operator, *map(xp.asarray, operands)))),
            operator.reference(*operands),
        ):
            assert got.tolist() == (pytest.approx(want, tolerance) if tolerance else list(map(int, want))), (
                name
            )


def test_a_draw_is_numbered_by_seed_draw_and_position(xp):
    generator = Generator(2**63 + 5)
    for draw in range(2):
        got = generator.integers(0, 2**64, (3, 37), dtype=np.uint64, device=xp.device)
        want = OPERATORS["philox"].reference(np.arange(111, dtype=np.uint64), draw, 2**63 + 5)
        np.testing.assert_array_equal(host(got), want.reshape(3, 37))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_distributions(xp, dtype):
    generator, size = Generator(1), xp.size(400_000, 4000)
    uniform = host(generator.uniform(-2, 5, size, dtype=dtype, device=xp.device))
    normal, other = (host(generator.normal(3, 2, size, dtype=dtype, device=xp.device)) for _ in range(2))
    assert uniform.dtype == normal.dtype == dtype
    assert stats.kstest(uniform, stats.uniform(-2, 7).cdf).pvalue > SIGNIFICANCE
    assert stats.kstest(normal, stats.norm(3, 2).cdf).pvalue > SIGNIFICANCE
    assert stats.normaltest(normal.astype(float)).pvalue > SIGNIFICANCE
    assert (
        stats.binomtest(int((abs(normal - 3) > 7).sum()), size, 2 * stats.norm.sf(3.5)).pvalue > SIGNIFICANCE
    )
    for a, b in [(normal, other), (normal, uniform), (uniform[1:], uniform[:-1]), (normal**2, other**2)]:
        assert stats.pearsonr(a, b).pvalue > SIGNIFICANCE


def test_integers(xp):
    generator, size = Generator(2), xp.size(100_000, 3000)
    small = host(generator.integers(-128, -122, size, dtype="int8", endpoint=True, device=xp.device))
    assert small.dtype == "int8"
    assert stats.chisquare(np.bincount(small + 127 + 1, minlength=7)).pvalue > SIGNIFICANCE
    # Scaling just 64 bits to this range would make one residue in three twice as likely.
    large = host(generator.integers(3 << 62, size=size, dtype="uint64", device=xp.device))
    for bins in (large % 3, large >> 62):
        assert stats.chisquare(np.bincount(bins.astype(int), minlength=3)).pvalue > SIGNIFICANCE


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_uniform_never_returns_high(xp, dtype):
    high = 1 + 2 * np.finfo(dtype).eps
    values = host(Generator(3).uniform(1, high, 200, dtype=dtype, device=xp.device))
    assert set(values) == {1, 1 + np.finfo(dtype).eps}


def test_a_draw_has_one_value_however_it_is_read(xp):
    def draw():
        return Generator(4).normal(size=(xp.size(700, 20), 33), device=xp.device)

    whole, pending = host(draw()), draw()
    np.testing.assert_array_equal(host(pending.T[::-2, 3:] * 1), whole.T[::-2, 3:])
    np.testing.assert_array_equal(host(pending.max(0)), whole.max(0))
    np.testing.assert_array_equal(whole, host(Generator(4).normal(size=whole.shape)))  # the CPU's


def test_new_draws_compile_nothing(xp):
    float(Generator(5).normal(1, 2, 1000, device=xp.device).sum())
    before, generator = lx.stats().compiles, Generator(6)
    totals = {float(generator.normal(k, 3, 1000, device=xp.device).sum()) - 1000 * k for k in range(3)}
    assert len(totals) == 3 and lx.stats().compiles == before


def test_draws_advance_under_fuse():
    fused, plain = Generator(7), Generator(7)
    noisy = lx.fuse(lambda x: x + fused.normal(size=5))
    for _ in range(4):
        np.testing.assert_array_equal(noisy(lx.zeros(5)), plain.normal(size=5))


def test_parameters_broadcast_and_can_be_differentiated(xp):
    standard = host(Generator(8).normal(size=(4, 3)))
    scale = np.array([1.0, 2, 3])
    got = Generator(8).normal([[0], [1], [2], [3]], xp.asarray(scale))
    np.testing.assert_array_equal(host(got), standard * scale + np.arange(4)[:, None])
    slope = lx.grad(lambda s: Generator(8).normal(0, s, (4, 3)).sum())(xp.asarray(scale))
    np.testing.assert_allclose(host(slope), standard.sum(0), 1e-14)
    assert Generator(8).uniform().shape == () and Generator(8).integers(5, size=0).shape == (0,)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda g: Generator(-1), ValueError),
        (lambda g: g.uniform(1, 0), ValueError),
        (lambda g: g.uniform(0, np.inf), OverflowError),
        (lambda g: g.uniform(dtype=int), TypeError),
        (lambda g: g.normal(0, -1), ValueError),
        (lambda g: g.normal([1, 2], 1, 3), ValueError),
        (lambda g: g.integers(3, 3), ValueError),
        (lambda g: g.integers(257, dtype="uint8"), ValueError),
        (lambda g: g.integers(2, dtype=float), TypeError),
    ],
)
def test_a_refused_draw_does_not_advance(call, error):
    generator = Generator(0)
    with pytest.raises(error):
        call(generator)
    assert generator.position == 0


def test_option_price(xp):
    """With one step the option is European, and has the price of Black and Scholes."""
    paths = xp.size(2_000_000, 20_000)
    price = float(option_price.price(lx, Generator(0), paths, steps=1, device=xp.device))
    exact = 100 * stats.norm.cdf(0.35) - 100 * np.exp(-0.05) * stats.norm.cdf(0.15)
    assert abs(price - exact) < 4 * 14.8 / paths**0.5  # the payoff's standard deviation is 14.7


def test_option_price_takes_no_memory_for_its_paths():
    class Replay:
        def normal(self, *arguments):
            return host(Generator(0).normal(*arguments))

    want = option_price.price(np, Replay(), 500)
    assert float(option_price.price(lx, Generator(0), 500)) == pytest.approx(want, 1e-12)
    sizes = [lx.explain(option_price.price(lx, Generator(0), n)).temporary_bytes for n in (10**7, 10**10)]
    assert sizes[1] <= 2 * sizes[0] < 1 << 20


@pytest.mark.parametrize("parameter", [None, "3", 1j, lx.asarray([1j]), [1, None]], ids=repr)
@pytest.mark.parametrize("distribution", ["uniform", "normal"])
def test_a_parameter_must_be_real(distribution, parameter):
    with pytest.raises(TypeError, match="real numbers"):
        getattr(Generator(0), distribution)(parameter)


def test_a_span_that_overflows_does_not_pass_for_a_sample():
    assert np.isinf(host(Generator(0).uniform(lx.asarray(-1e308), 1e308, 3))).all()

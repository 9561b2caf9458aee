"""Plans that hold for many sizes give the steps that fresh planning would."""

import math
import operator
import struct

import numpy as np
import pytest

import lazyexpr as lx
from lazyexpr.compiler.plan import generalise, lanes, symbols
from lazyexpr.runtime import plans
from tests.checks import assert_same, counting, noise
from tests.fuzz.thresholds import LOW, forget, lowered
from tests.replanning import checked_plans


@pytest.fixture(autouse=True)
def no_earlier_plans():
    forget()
    yield
    forget()


def softmax(xp, x):
    powers = xp.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


STATEMENTS = {
    "variance": lambda xp, x: ((x[0] - x[0].mean()) ** 2).sum(),
    "softmax": softmax,
    "columns": lambda xp, x: x.sum(axis=0),
    "transposed": lambda xp, x: x + x.T,
    "scan": lambda xp, x: xp.cumsum((x * 2).reshape(-1)),
    "flipped": lambda xp, x: xp.flip(xp.sqrt(x))[1:] + 1,
    "rolled": lambda xp, x: xp.roll(x, len(x) // 3, axis=1) + x,
    "gather": lambda xp, x: x[0][(x[1] * 2).astype(np.int64)] + 1,
    "product": lambda xp, x: x - xp.outer(x[0] * 2, x[1]),
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_a_shrinking_block_settles_on_a_few_plans(name):
    array, statement = noise((300, 300)), STATEMENTS[name]
    x = lx.asarray(array, copy=True)
    with counting() as work:
        for k in range(0, 200):
            assert_same(statement(lx, x[k:, k:]), statement(np, array[k:, k:]), rtol=1e-12)
    assert work.plans <= 12


@pytest.mark.parametrize("constants", [(), tuple(LOW)], ids=["real", "lowered"])
@pytest.mark.parametrize("name", STATEMENTS)
def test_every_size_gets_the_steps_of_fresh_planning(name, constants, xp):
    x = xp.asarray(noise((70, 70)), copy=True)
    with lowered(*constants), checked_plans(tries=2) as outcomes:
        for k in (0, 1, 2, 6, 37, 38, 54, 63, 67, 5)[: xp.size(10, 4)]:
            lx.evaluate(STATEMENTS[name](lx, x[k:, k:]))
    assert outcomes.total()


def test_bits_do_not_depend_on_which_sizes_came_first():
    x = lx.asarray(noise(300_000, np.float32), copy=True)
    lengths = [3, 100, 1000, 1001, 5000, 131_071, 131_072, 200_000, 299_999]
    alone = []
    for n in lengths:
        forget()
        alone.append(float(x[:n].sum()))
    assert [float(x[:n].sum()) for n in reversed(lengths)] == alone[::-1]


def test_a_chain_that_is_stored_on_the_way_gives_numpy_s_values(monkeypatch):
    monkeypatch.setattr("lazyexpr.compiler.plan.grouping._MOST_FORKS", 1)

    def rescaled(x):
        x = x / x.sum(axis=0)
        x = x / x.sum(axis=1, keepdims=True)
        x = x / x.sum(axis=0)
        return x / x.sum(axis=1, keepdims=True)

    with counting() as work:
        for n in (50, 51, 52):
            assert_same(rescaled(lx.asarray(noise((n, 60)), copy=True)), rescaled(noise((n, 60))), rtol=1e-12)
    assert any("long chain" in reason for reason in work.reasons)


def test_an_error_names_the_size_at_hand():
    x, places = lx.ones(50), lx.asarray(np.array([0, 60]), copy=True)
    for n in (10, 20, 30):
        with pytest.raises(IndexError, match=f"size {n}"):
            lx.evaluate(x[:n][places])


def test_the_check_notices_a_guard_that_is_missing(monkeypatch):
    monkeypatch.setattr(symbols.Record, "require", lambda *_: None)
    with pytest.raises(AssertionError, match="template is wrong"), checked_plans(tries=40):
        lx.evaluate(lx.ones((40, 40)).sum(axis=0))


@pytest.mark.parametrize("use", [range, hash, str, math.sqrt])
def test_a_use_that_is_not_traced_costs_plans_but_few_templates(monkeypatch, use):
    choose, make, attempts = lanes.choose_lane_axes, generalise.template, []
    monkeypatch.setattr(lanes, "choose_lane_axes", lambda tree, n: [use(tree.extents[0]), choose(tree, n)][1])
    monkeypatch.setattr(generalise, "template", lambda *given: attempts.append(1) or make(*given))
    x = lx.ones(200)
    with counting() as work:
        assert [float(x[:n].sum()) for n in range(100, 200)] == list(range(100, 200))
    assert work.plans == 100 and len(attempts) == 10


def test_a_structure_keeps_only_its_latest_templates(monkeypatch):
    monkeypatch.setattr(plans, "_MOST_TEMPLATES", 1)
    x = lx.ones(1 << 18)
    for n in (100, 101, 1 << 17):
        float(x[:n].sum())
    with counting() as latest:
        float(x[: (1 << 17) + 64].sum())
    with counting() as earlier:
        float(x[:102].sum())
    assert (latest.plans, earlier.plans) == (0, 1)


def replayed(function, *sizes):
    """`function` as a record of one call has it. It gives None where a guard fails."""
    record = symbols.Record(sizes)
    result = function(*record.sizes)
    name = result.name if isinstance(result, symbols.Symbol) else repr(result)
    lines = [f"def f({', '.join(record.parameters)}):", *record.lines([name]), f"return {name}"]
    names = dict(symbols.FUNCTIONS)
    exec("\n ".join(lines), names)
    return names["f"]


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: -(-a // b) * b - 3 % b + (1 << (a * a).bit_length()),
        lambda a, b: 7 - abs(a) / b * 1.3 + 1 * a + 0 + 9 // b,
        lambda a, b: min(a, b) + max(a, 2),
        lambda a, b: a + 1 if a == b else b if a % b else 0,
        lambda a, b: (a == 3) + (b != 3) * (a - b) + (a >= b) + (2 < a <= 4),
        lambda a, b: sorted([a, b, 3])[1] * divmod(a, b)[1],
        lambda a, b: symbols.least(a, b) + symbols.most(-2, a) + symbols.gcd(a, b),
        lambda a, b: symbols.text("{} of {}", a, symbols.plural("task", b)),
        lambda a, b: len(range(a)) + len(f"{b * 3}") + len([0] * b),
        lambda a, b: struct.pack("q", a),
        lambda a, b: operator.index(a) + b,
    ],
)
def test_a_record_gives_the_function_s_value_or_refuses(function):
    pairs = [(a, b) for a in range(-2, 6) for b in range(1, 6)]
    for first in pairs:
        replay = replayed(function, *first)
        assert replay(*first) == function(*first)
        assert all(replay(*other) in (None, function(*other)) for other in pairs)

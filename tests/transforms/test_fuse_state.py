"""A fused function notices whatever it can read, and loses nothing that it writes."""

import builtins
import collections
import dataclasses
import math
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyexpr as lx
from tests.checks import ramp
from tests.fusing import is_replayed

X = ramp(4)


class Slotted:
    __slots__ = ("scale",)


def made_by_exec():
    exec("class Settings: pass", namespace := {})
    return namespace["Settings"]


OWNERS = {
    "function": lambda: lambda: 0,
    "fused function": lambda: lx.fuse(abs),
    "class": lambda: type("Settings", (), {}),
    "class made by exec": made_by_exec,
    "instance": lambda: type("Settings", (), {})(),
    "namespace": types.SimpleNamespace,
    "slots": Slotted,
    "module": lambda: types.ModuleType("settings"),
    "pure module": lambda: math,
    "function of ours": lambda: lx.exp,
}


def by_try(owner):
    try:
        return owner.scale
    except AttributeError:
        return 1


LOOKUPS = {
    "hasattr": lambda owner: owner.scale if hasattr(owner, "scale") else 1,
    "getattr": lambda owner: getattr(owner, "scale", 1),
    "computed name": lambda owner: getattr(owner, "SCALE".lower(), 1),
    "name in a variable": lambda owner, name="scale": len(str(getattr(owner, name, "one"))),
    "one of two names": lambda owner: getattr(owner, "other" if owner is None else "scale", 1),
    "computed hasattr": lambda owner: 1 + hasattr(owner, "SCALE".lower()),
    "dir": lambda owner: 1 + ("scale" in dir(owner)),
    "try": by_try,
}


@pytest.mark.parametrize("lookup", LOOKUPS)
@pytest.mark.parametrize("name", OWNERS)
def test_an_attribute_may_come_change_and_go(name, lookup):
    owner, look_up = OWNERS[name](), LOOKUPS[lookup]
    fused, x = lx.fuse(lambda x: x * look_up(owner)), lx.asarray(X)
    for scale in (None, 5, 7, None):
        if scale:
            owner.scale = scale
        elif hasattr(owner, "scale"):
            del owner.scale
        for _ in range(3):
            assert_array_equal(fused(x), X * look_up(owner))
        assert is_replayed(fused, x) == (lookup in ("hasattr", "getattr", "try"))


@pytest.mark.parametrize("name", OWNERS)
def test_a_new_attribute_is_stored_on_every_call(name):
    owner = OWNERS[name]()

    @lx.fuse
    def store(x):
        owner.scale = x + 1

    for k in range(3):
        store(X * k)
        stored = owner.scale
        del owner.scale
        assert_array_equal(stored, X * k + 1)


@pytest.mark.parametrize("name", OWNERS)
def test_a_container_is_watched_under_any_name(name):
    owner = OWNERS[name]()
    if name == "slots":
        owner = type("Settings", (), {"__slots__": ("__scales__",)})()
    owner.__scales__ = {"first": [1.0], "others": set()}
    fused = lx.fuse(lambda x: x * owner.__scales__["first"][0] + sum(owner.__scales__["others"]))
    assert is_replayed(fused, X) == (name != "function of ours")
    owner.__scales__["first"][0] = 5.0
    assert_array_equal(fused(X), X * 5)
    owner.__scales__["others"].add(2)
    assert_array_equal(fused(X), X * 5 + 2)
    del owner.__scales__


def test_a_builtin_may_be_changed_or_shadowed(monkeypatch):
    monkeypatch.setattr(builtins, "gain", 2, raising=False)
    fused = lx.fuse(lambda x: x * gain)  # noqa: F821
    assert is_replayed(fused, X)
    builtins.gain = 3
    assert_array_equal(fused(X), X * 3)
    monkeypatch.setitem(globals(), "gain", 4)
    assert_array_equal(fused(X), X * 4)


def test_a_librarys_module_may_be_patched(monkeypatch):
    fused = lx.fuse(lambda x: np.negative(x) * math.tau)
    assert is_replayed(fused, X)
    monkeypatch.setattr(math, "tau", 3)
    assert_array_equal(fused(X), X * -3)
    monkeypatch.setattr(np, "negative", np.positive)
    assert_array_equal(fused(X), X * 3)


def test_what_text_and_patterns_read_is_watched():
    class Settings:
        __match_args__ = ("second",)
        sizes, first, second = [1], [1], [1]

        def __repr__(self):
            return "-" * self.sizes[0]

    def matched(x):
        match settings:
            case Settings(second, first=first):
                return x * first[0] + second[0]

    settings = Settings()
    for function, changed in [
        (lambda x: x * len(f"{settings}"), Settings.sizes),
        (lambda x: x * int("{0.first[0]}".format(settings)), Settings.first),  # noqa: UP030, UP032
        (matched, Settings.first),
        (matched, Settings.second),
    ]:
        fused = lx.fuse(function)
        assert is_replayed(fused, lx.asarray(X))
        changed[0] += 1
        assert_array_equal(fused(lx.asarray(X)), function(X))


def test_the_name_of_a_function_is_watched():
    def helper():
        pass

    fused = lx.fuse(lambda x: x * len(helper.__name__))
    assert is_replayed(fused, X)
    helper.__name__ = "h"
    assert_array_equal(fused(X), X)


def test_the_base_of_a_captured_view_is_read_as_it_stands():
    whole = np.ones(4)
    part = whole[:1]
    fused = lx.fuse(lambda x: x * part.base)
    for whole[3] in (1, 1, 2):
        assert_array_equal(fused(X), X * whole)


def test_a_deleted_variable_is_missed():
    scale = 2
    fused = lx.fuse(lambda x: x * scale)  # noqa: F821
    assert is_replayed(fused, X)
    del scale
    with pytest.raises(NameError):
        fused(X)


@pytest.mark.parametrize("options", [None, {}, {"frozen": True}, {"slots": True, "order": True}])
def test_a_class_with_annotations_is_replayed(options):
    class Settings:
        gain: float = 2.0
        later: "Undefined" = None  # noqa: F821
        sizes: list = dataclasses.field(default_factory=list)

        def apply(self, x: np.ndarray) -> np.ndarray:
            return x * self.gain

        def save(self, path):  # which is never called
            print(path)

    settings = (Settings if options is None else dataclasses.dataclass(**options)(Settings))()
    fused = lx.fuse(lambda x, settings: settings.apply(x))
    assert is_replayed(fused, X, settings)
    object.__setattr__(settings, "gain", 3.0)
    assert_array_equal(fused(X, settings), X * 3)


@pytest.mark.parametrize("make", [types.SimpleNamespace, Slotted])
def test_an_arguments_attributes_keep_their_changes_and_types(make):
    @lx.fuse
    def advance(array, number, x, k):
        array.scale = array.scale + x
        number.scale += k

    array, number = make(), make()
    array.scale, number.scale = np.zeros(4), 0
    for count in (1, 2, 3):
        advance(array, number, X, 2)
        assert (type(array.scale), type(number.scale), number.scale) == (np.ndarray, int, 2 * count)
        assert_array_equal(array.scale, X * count)


def test_what_is_stored_or_returned_is_real():
    log, last = [], None

    @lx.fuse
    def step(x, k, options):
        nonlocal last
        last = x
        log.append((x.sum(), {"k": k + 1}, options))
        return types.SimpleNamespace(recent=collections.deque([x * 2]), get=lambda: k)

    for _ in range(3):
        returned = step(X, 2.0, options := [1.0])
        total, numbers, stored = log[-1]
        assert last is X and stored is options
        assert (type(total), type(numbers["k"])) == (np.float64, float)
        assert (type(returned.recent[0]), type(returned.get())) == (np.ndarray, float)


def test_results_keep_their_identity():
    table = [1.0]
    twice, own = lx.fuse(lambda x: (y := x + 1, y)), lx.fuse(lambda x: (x + 1, table))
    for _ in range(3):
        first, second = twice(X)
        assert first is second and own(X)[1] is table


def set_shape(x):
    x.shape = (2, 2)


def lock(x):
    x.flags.writeable = False


def lock_by_key(x):
    x.flags["WRITEABLE"] = False


@pytest.mark.parametrize("make", [np.array, lx.asarray])
@pytest.mark.parametrize("is_captured", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        set_shape,
        lock,
        lock_by_key,
        lambda x: x.setflags(write=False),
        lambda x: x.resize(6, refcheck=False),
        lambda x: setattr(x, "shape", (4, 1)),
    ],
)
@pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning")
def test_a_change_to_an_array_object_is_kept(change, is_captured, make):
    fused = lx.fuse(lambda x: change(x))
    captured = lx.fuse(lambda: change(got))
    for _ in range(3):
        got, wanted = make([1.0, 2, 3, 4]), make([1.0, 2, 3, 4])
        captured() if is_captured else fused(got)
        change(wanted)
        assert (got.shape, got.flags.writeable) == (wanted.shape, wanted.flags.writeable)


@pytest.mark.parametrize("name", ["self", "function", "args", "kwargs"])
def test_any_keyword_is_passed_on(name):
    fused = lx.fuse(lambda x, **options: x * options[name])
    for k in (2.0, 3.0):
        assert_array_equal(fused(X, **{name: k}), X * k)


def test_an_attribute_that_a_function_gains_is_noticed():
    def settings():
        pass

    fused, x = lx.fuse(lambda x: x * getattr(settings, "scale", 2)), lx.ones(3)
    assert [fused(x).tolist() for _ in range(3)] == [[2] * 3] * 3
    settings.scale = 5
    assert fused(x).tolist() == [5] * 3


@pytest.mark.filterwarnings("ignore:fuse cannot replay")
def test_a_file_is_written_in_every_call(tmp_path):
    fused, path = lx.fuse(lambda x, name: (np.arange(3).tofile(name), x + 1)[1]), tmp_path / "numbers"
    for _ in range(3):
        fused(X, str(path))
        assert np.fromfile(path, int).tolist() == [0, 1, 2]
        path.unlink()

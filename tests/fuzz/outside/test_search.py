"""The quick run of both judges, and proof that they use every template and notice faults."""

import itertools
import re
import string
from unittest import mock

import pytest

from lazyexpr.engine import eager, guards, readers, seals, writes
from lazyexpr.numpy import _array, _sizes
from tests.fuzz.outside.drop_in import DropIn
from tests.fuzz.outside.search import search, written
from tests.fuzz.outside.shared_memory import SharedMemory


@pytest.mark.parametrize("judge", [SharedMemory, DropIn])
@pytest.mark.parametrize(("programs", "has_real_sizes"), [(40, False), (4, True)])
def test_random_programs_match_numpy(judge, programs, has_real_sizes):
    assert search(judge, programs, has_real_sizes=has_real_sizes)["statements"] > 10 * programs


_FAULTS = {
    "no guards": (SharedMemory, guards, "guard", lambda *_, **__: True, "values"),
    "a constant checksum": (SharedMemory, seals.Seal, "_present_checksum", lambda _: b"", "values"),
    "one look for all lines": (SharedMemory, guards, "_is_same_expression", lambda *_: True, "values|alarm"),
    "our writes break seals": (SharedMemory, readers, "_all_that_must_stay", lambda node: node, "alarm"),
    "exports unprotected": (DropIn, writes, "protect", lambda _: None, "values"),
    "foreign memory read late": (DropIn, guards, "guard", lambda *_, **__: True, "values"),
    "small arrays are lazy": (DropIn, _sizes, "is_worth_laziness", lambda *_: True, "type"),
    "errstate ignored": (DropIn, eager, "_SILENT_MODES", {"ignore", "warn", "raise"}, "error"),
    "exports are copies": (
        DropIn,
        _array,
        "export",
        lambda x, *_: _array.on_host(x).copy(),
        "sharing|values",
    ),
}


@pytest.mark.parametrize("fault", _FAULTS)
def test_a_planted_fault_is_noticed(fault):
    judge, owner, name, replacement, kinds = _FAULTS[fault]
    with mock.patch.object(owner, name, replacement), pytest.raises(AssertionError, match=f"^({kinds}):"):
        search(judge, 500, shrinks=False)


def test_a_failure_is_reported_as_a_short_program_that_repeats_it():
    with mock.patch.object(guards, "guard", return_value=True):
        with pytest.raises(AssertionError) as failure:
            search(SharedMemory, 500)
        (script,) = failure.value.__notes__
        with pytest.raises(AssertionError, match=r"^values"):
            exec(script, {})
    assert len(script.split('"""')[1].strip().splitlines()) <= 6
    exec(script, {})


def _pattern(template):
    parts = string.Formatter().parse(template.replace(" ;; ", "\n"))
    return re.compile(
        "(?m)^" + "".join(re.escape(text) + ".+" * bool(blank) for text, blank, _, _ in parts) + "$"
    )


@pytest.mark.parametrize("judge", [SharedMemory, DropIn])
def test_the_oracle_accepts_every_template(judge):
    templates = itertools.chain.from_iterable(group.strip().splitlines() for group, _ in judge.TEMPLATES)
    missing = set(map(_pattern, templates))
    for seed in range(2000):
        program = "\n".join(written(judge, seed, has_real_sizes=False))
        if not (missing := {pattern for pattern in missing if not pattern.search(program)}):
            break
    assert not missing

"""A few of the fuzzer's fused functions."""

import pytest

from tests.fuzz import fused


@pytest.mark.parametrize("seed", range(6))
def test_a_random_function_that_writes_to_its_arguments(seed):
    assert fused.compare(seed) == 6

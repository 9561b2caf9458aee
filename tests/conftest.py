import os
import tempfile

import numpy as np
import pytest

from lazyexpr.engine.statements import forget
from lazyexpr.runtime import compiler
from tests import standin
from tests.support import Namespace, has_real_gpu


def pytest_configure(config):
    """A run neither reads nor fills the user's cache of kernels. Its subprocesses inherit the setting."""
    folder = tempfile.TemporaryDirectory(prefix="lazyexpr-tests-")
    config.add_cleanup(folder.cleanup)
    os.environ["LAZYEXPR_CACHE_DIR"] = folder.name
    # Small tests would otherwise meet only quick builds, which test_builds.py holds to the same bits.
    compiler.forced = compiler.forced or "tuned"


@pytest.fixture
def driver():
    """The stand-in's driver. A fault in any kernel fails the test, even one whose result nobody read."""
    if has_real_gpu():
        pytest.skip("a process has one libcuda: set LAZYEXPR_TEST_GPU=standin to use the stand-in here")
    fake = standin.install()
    fake.reset()
    yield fake
    if fault := fake.reset():
        raise fault


@pytest.fixture
def unusual_gpu(driver, monkeypatch):
    """Takes the settings of `driver.reset`, and gives lazyexpr on a GPU that is first opened with them."""

    def opened(**settings):
        driver.reset(**settings)
        monkeypatch.setattr("lazyexpr.runtime.cuda.driver.opened", {})
        forget()  # plans hold their device
        return Namespace("cuda:0", is_simulated=True)

    yield opened
    forget()


@pytest.fixture
def gpu(request):
    """lazyexpr on a real GPU if there is one, and otherwise on the stand-in."""
    if not has_real_gpu():
        request.getfixturevalue("driver")
    return Namespace("cuda:0", is_simulated=not has_real_gpu())


@pytest.fixture(params=["cpu", "cuda"])
def xp(request):
    """lazyexpr, with its creation functions bound to each device in turn."""
    return Namespace("cpu") if request.param == "cpu" else request.getfixturevalue("gpu")


@pytest.fixture(autouse=True)
def quiet_oracle():
    """NumPy warns about the overflows and NaNs that the tests ask it for."""
    with np.errstate(all="ignore"):
        yield

import ctypes

import emulation
import pytest

import tilestitch as ts


@pytest.fixture(scope="session")
def emulator_file(pytestconfig):
    return None if emulation.ON_HARDWARE else emulation.build(pytestconfig.cache.mkdir("emulator"))


@pytest.fixture(autouse=True)
def driver(emulator_file, monkeypatch):
    """The emulated driver, which Tilestitch then uses too. None with a real GPU."""
    if emulator_file is None:
        return None
    for name, value in emulation.variables(emulator_file).items():
        monkeypatch.setenv(name, value)
    return ctypes.CDLL(emulator_file)


@pytest.fixture
def on_gpu(driver):
    """Sends even calls on NumPy's arrays to the GPU."""
    with ts.options(device="cuda"):
        yield

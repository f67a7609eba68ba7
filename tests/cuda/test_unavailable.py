"""Asking for CUDA where it cannot be had names the cause."""

import numpy as np
import pytest
from emulation import needs_emulator

import tilestitch as ts


def test_without_a_driver_only_the_host_works(run):
    source = """
    for ask in (lambda: ts.options(device="cuda"), lambda: ts.cuda.array([1])):
        try:
            ask()
        except RuntimeError as error:
            print(error)
    print(ts.jit(lambda x: x + 1)(np.ones(2)))
    """
    *errors, result = run(source, TILESTITCH_LIBCUDA="/no/libcuda.so").splitlines()
    assert [e.startswith("CUDA needs an NVIDIA GPU and its driver") for e in errors] == [True] * 2
    assert result == "[2. 2.]"


@pytest.mark.parametrize(
    ("file", "message"), [("/no/libnvrtc.so", r"tilestitch\[cuda\]"), ("libm.so.6", "no function")]
)
def test_without_nvrtc(monkeypatch, on_gpu, file, message):
    monkeypatch.setenv("TILESTITCH_NVRTC", file)
    with pytest.raises(RuntimeError, match=message):
        ts.jit(lambda x: x + 1)(np.ones(2))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"device": "gpu"}, ValueError, "such as"),
        ({"device": "cuda:999"}, RuntimeError, "no device cuda:999"),
        ({"watchdog": 0}, ValueError, "more than 0"),
        ({"watchdog": "1"}, TypeError, "seconds"),
        pytest.param({"device": "cuda:2"}, RuntimeError, "sm_75.* sm_80", marks=needs_emulator),
    ],
)
def test_wrong_options(options, error, message):
    with pytest.raises(error, match=message):
        ts.options(**options)


@needs_emulator
def test_a_call_cannot_be_captured(on_gpu, driver):
    driver.emulator_capture(None, True)
    try:
        with pytest.raises(ValueError, match="CUDA graph"):
            ts.jit(lambda x: x + 1)(np.ones(2))
    finally:
        driver.emulator_capture(None, False)

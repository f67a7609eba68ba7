"""The real NVRTC compiles our kernels, and what we declare of CUDA agrees with its headers."""

import ctypes
import locale
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from checkpoints import write_llama
from conformance import BF16, sample
from emulation import SRC, needs_emulator
from workloads import WORKLOADS

import tilestitch as ts
from benchmarks import random_model
from tilestitch.models.llama import Llama

pytestmark = needs_emulator

DEVICES = {80: "cuda:1", 90: "cuda:0"}
# `make test` puts it there.
OLDEST = Path(sys.prefix, "oldest-nvrtc/nvidia/cuda_nvrtc/lib")
EM_CUDA = 190


@pytest.fixture(params=DEVICES, ids=["sm_80-NVRTC-12.0", "sm_90-installed-NVRTC"])
def architecture(request, driver, monkeypatch, tmp_path):
    """Compiles for the emulated device of that architecture, into `tmp_path`."""
    monkeypatch.delenv("TILESTITCH_NVRTC")
    if request.param == min(DEVICES) and platform.machine() == "x86_64":
        ctypes.CDLL(str(OLDEST / "libnvrtc-builtins.so.12.0"))
        monkeypatch.setenv("TILESTITCH_NVRTC", str(OLDEST / "libnvrtc.so.12"))
    encoding = locale.getencoding()
    with ts.options(device=DEVICES[request.param], dump_dir=tmp_path):
        yield request.param
    assert locale.getencoding() == encoding  # With PyTorch loaded, NVRTC 12.0 sets the thread's.


def assert_compiled(folder, architecture):
    [cubin] = (path.read_bytes() for path in folder.rglob("device.cubin"))
    assert (cubin[:4], int.from_bytes(cubin[18:20], "little")) == (b"\x7fELF", EM_CUDA)
    assert f"sm_{architecture}".encode() in cubin


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_compiles(name, architecture, tmp_path):
    workload = WORKLOADS[name]
    args = workload.inputs(np.random.default_rng(0), True)
    ts.jit(workload.function, dynamic=workload.dynamic).compile(*args)
    assert_compiled(tmp_path, architecture)


def test_the_model_step_compiles(architecture, tmp_path):
    write_llama(tmp_path)
    Llama(tmp_path, device=DEVICES[architecture]).generate([[1]])
    assert_compiled(tmp_path, architecture)


def ptx_and_log(folder, architecture, assemble=False):
    """From the installed NVRTC. The log is the assembler's."""
    [source] = folder.rglob("nvrtc.cu")
    nvrtc, program, size = ctypes.CDLL("libnvrtc.so.13"), ctypes.c_void_p(), ctypes.c_size_t()
    target = b"-arch=%s_%d" % (b"sm" if assemble else b"compute", architecture)
    words = b"--std=c++20", b"-default-device", b"--fmad=false", b"--ptxas-options=-v", target
    flags = (ctypes.c_char_p * len(words))(*words)
    text = source.read_bytes()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), text, b"", 0, None, None) == 0
    assert nvrtc.nvrtcCompileProgram(program, len(flags), flags) == 0

    def output(name):
        getattr(nvrtc, f"nvrtcGet{name}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{name}")(program, buffer)
        return buffer.value.decode()

    outputs = output("PTX"), output("ProgramLog")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return outputs


GENERIC_LOAD = re.compile(r"\sld\.(?!global|shared|param|local|const|relaxed|acquire).*")


def test_kernels_use_the_instructions_that_they_should(architecture, tmp_path):
    @ts.jit
    def f(a, b, x):
        return a @ a.T, b @ b.T, x - x.max(axis=1, keepdims=True)

    f.compile(sample(99, 64, dtype=BF16), sample(99, 64, dtype=np.float16), sample(99, 1024))
    ptx, _ = ptx_and_log(tmp_path, architecture)
    for instruction in (".f32.bf16.bf16.f32", ".f32.f16.f16.f32", "shfl.sync.bfly", ".v4."):
        assert instruction in ptx
    assert ".nc." not in ptx


def test_loads_of_arrays_are_not_generic(architecture, tmp_path):
    @ts.jit(dynamic={"x": 0})
    def f(x, w, v, scale):
        return x @ w.T, x @ v, x * scale

    f.compile(sample(9, 200), sample(300, 200, dtype=BF16), sample(200, 300), 2.0)
    assert not GENERIC_LOAD.findall(ptx_and_log(tmp_path, architecture)[0])


@pytest.mark.parametrize("architecture", [90], indirect=True)
def test_the_step_with_bfloat16_activations(architecture, tmp_path):
    weights = random_model.weights(on_gpu=True, activations="bfloat16", layers=1)
    random_model.compiled_step.compile(weights, *random_model.step_arguments("decode1", layers=1))
    ptx, log = ptx_and_log(tmp_path, architecture, assemble=True)
    for instruction in (".f32.bf16.bf16.f32", "cp.async.cg.shared.global", "cp.async.wait_group"):
        assert instruction in ptx

    [source] = tmp_path.rglob("device.cu")
    kernels = re.findall(r"^namespace (k\d+) \{(.*?)^\}\n\}", source.read_text(), re.M | re.S)
    [attention] = (name for name, text in kernels if "matmul<true>" in text)
    projections = [text for name, text in kernels if "matmul<" in text and name != attention]
    assert len(projections) == 5
    assert not any("Matrix<f32, false>" in text for text in projections)
    spills = dict(re.findall(r"properties for (\S+)\n.*?(\d+) bytes spill stores", log))
    assert [size for name, size in spills.items() if f"{attention}3run" in name] == ["0"]


def test_every_operation_compiles(architecture, tmp_path):
    @ts.jit
    def f(x, index, halves, small):
        total = np.zeros(7)
        np.add.at(total, index, x[0])
        order = np.argsort(x, axis=1), np.cumsum(index), np.cumsum(x, axis=1), x.argmax(axis=1)
        wide = small.astype(np.int32)
        return total, order, x @ x.T, x[:2] @ x.T.copy(), halves.max(), wide @ wide.T, index.sum()

    halves, small = sample(9, 9, dtype=np.float16), sample(40, 99, dtype=np.int8)
    f.compile(sample(99, 99, dtype=np.float64), np.zeros(99, np.int64), halves, small)
    assert_compiled(tmp_path, architecture)


def test_compiling_leaves_the_locale_as_it_was(architecture):
    before = locale.setlocale(locale.LC_ALL)
    try:
        wanted = locale.setlocale(locale.LC_ALL, "C.UTF-8")
        number = time.time()  # So that it is not in the cache.
        ts.jit(lambda x: x + number).compile(sample(3))
        assert locale.setlocale(locale.LC_ALL) == wanted
    finally:
        locale.setlocale(locale.LC_ALL, before)


def test_our_declarations_agree_with_the_headers():
    [headers] = {h.parent for folder in sys.path for h in Path(folder).glob("nvidia/*/*/cuda.h")}
    source = Path(__file__).with_name("declarations.cpp")
    compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only"]
    subprocess.run([*compiler, f"-I{SRC}", "-isystem", headers, source], check=True)

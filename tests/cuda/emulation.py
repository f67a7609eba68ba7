"""Builds the emulated driver and NVRTC, and says how to make Tilestitch use them."""

import hashlib
import os
import shlex
import subprocess
from pathlib import Path

import pytest

SOURCES = Path(__file__).parent / "emulator"
SRC = Path(__file__).parents[2] / "src"
CXX = [os.environ.get("CXX", "c++"), "-std=c++20", "-shared", "-fPIC", "-ffp-contract=off"]

# `make test-gpu` sets it.
ON_HARDWARE = "TILESTITCH_TEST_GPU" in os.environ
needs_emulator = pytest.mark.skipif(ON_HARDWARE, reason="it controls the emulated driver")
needs_hardware = pytest.mark.skipif(not ON_HARDWARE, reason="it needs a GPU; see make test-gpu")


def build(folder):
    inputs = sorted([*SOURCES.iterdir(), *(SRC / "cuda").rglob("*.h"), Path(__file__)])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    library = folder / f"libemulator-{digest[:16]}.so"
    if not library.exists():
        draft = library.with_suffix(f".{os.getpid()}")
        subprocess.run([*CXX, "-O2", f"-I{SRC}", *SOURCES.glob("*.cpp"), "-o", draft], check=True)
        draft.rename(library)
    return library


def variables(library):
    # A misaligned access faults on a GPU.
    checks = ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
    command = shlex.join([*CXX, "-O1", *checks, "-include", str(SOURCES / "primitives.h")])
    return {
        "TILESTITCH_LIBCUDA": str(library),
        "TILESTITCH_NVRTC": str(library),
        "TILESTITCH_EMULATOR_CXX": f'{command} "$1" {shlex.quote(str(library))} -o "$2"',
    }

"""The names of devices, and the copies of NVRTC that pip installs."""

import ctypes
import functools
import os
import re
import sys
from pathlib import Path

from tilestitch import _core


def ordinal_of(device: object) -> int | None:
    """None for the host. Raises RuntimeError if the GPU cannot be used."""
    found = re.fullmatch(r"cpu|cuda(?::([0-9]{1,4}))?", str(device))
    if not found:
        raise ValueError(f'a device is "cpu", "cuda" or such as "cuda:1", not {device!r}')
    if found[0] == "cpu":
        return None
    ordinal = int(found[1] or 0)
    _core.open_gpu(ordinal)
    return ordinal


def find_nvrtc() -> None:
    """The loader does not look in site-packages, but it knows by name what is loaded already."""
    if not os.environ.get("TILESTITCH_NVRTC"):
        _load_wheels()


@functools.cache
def _load_wheels() -> None:
    for folder in sys.path:
        for name in ("libnvrtc-builtins.so.*", "libnvrtc.so.*"):
            for library in Path(folder).glob(f"nvidia/*/lib/{name}"):
                ctypes.CDLL(str(library))

"""Gives PyTorch the faster of its vector builds. Its default is ten times slower on some hosts."""

import os
import subprocess
import sys

VARIABLE = "ATEN_CPU_CAPABILITY"
PROBE = """
import timeit, torch
x = torch.randn(4096, 1024)
print(min(timeit.repeat(lambda: torch.softmax(x, -1), number=1, repeat=10)))
print(torch.backends.cpu.get_cpu_capability().lower())
"""


def probe(**variables):
    output = subprocess.check_output([sys.executable, "-c", PROBE], env=os.environ | variables)
    seconds, build = output.decode().split()
    return float(seconds), build


def choose():
    """Call it before PyTorch runs any operator. A build that the user has chosen stays."""
    if VARIABLE not in os.environ:
        default = probe()
        if default[1] != "avx512":
            return
        os.environ[VARIABLE] = min(default, probe(**{VARIABLE: "avx2"}))[1]
    print(f"PyTorch runs with {VARIABLE}={os.environ[VARIABLE]}.")

"""A peer that crashes is reported, and the others are still timed."""

import math
import os
import signal

import pytest


def crash(_):
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_crash_ends_only_its_own_figures(capsys):
    from benchmarks import timing
    from benchmarks.models import isolation, report

    sound, broken = (isolation.Isolated(name, float, "1", prepare=None) for name in ("a", "b"))
    with pytest.raises(isolation.CrashError):
        broken.apply(crash)
    turns = {
        "ours": lambda: 0.5,
        "broken": lambda: isolation.unless_crashed(abs, broken),
        "sound": lambda: isolation.unless_crashed(abs, sound),
    }
    times = timing.race(turns, 2)
    assert all(map(math.isnan, times["broken"]))
    report.report("Work", 10, times)
    printed = capsys.readouterr()
    assert printed.err == "b has crashed, and is left out.\n"
    assert printed.out.splitlines()[1:] == [
        "|  | broken | crashed |  |",
        "|  | sound | 10 | **2.00x** |",
    ]

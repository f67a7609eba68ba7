"""The disk cache and the search for a compiler, seen from fresh processes."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import numpy as np
import tilestitch as ts

print(ts.jit(lambda x: (x * 3).sum())(np.arange(5)))
"""


@pytest.fixture
def start(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(PROGRAM)

    def start(cache, **variables):
        environment = {**os.environ, "TILESTITCH_CACHE_DIR": str(cache), **variables}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([sys.executable, script], env=environment, **pipes)

    return start


def output(process):
    return process.communicate(timeout=120)[0].strip()


def test_processes_fill_one_cache_and_a_later_one_only_reads_it(start, tmp_path):
    cache = tmp_path / "a 'cache' with \"quotes\""
    assert [output(p) for p in [start(cache) for _ in range(3)]] == ["30"] * 3
    (entry,) = cache.iterdir()
    written = entry.stat().st_mtime_ns
    assert output(start(cache)) == "30"
    assert entry.stat().st_mtime_ns == written


def test_a_damaged_entry_is_rebuilt(start, tmp_path):
    cache = tmp_path / "cache"
    assert output(start(cache)) == "30"
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[: len(whole) // 2])
    assert output(start(cache)) == "30"
    assert entry.stat().st_size == len(whole)


def test_a_folder_that_anyone_may_write_is_not_used(start, tmp_path):
    cache = tmp_path / "cache"
    cache.mkdir()
    cache.chmod(0o777)
    assert output(start(cache)) == "30"
    assert not list(cache.iterdir())


def test_a_cache_that_cannot_be_made_is_done_without(start, tmp_path):
    assert output(start(tmp_path / "script.py" / "cache")) == "30"


def test_a_missing_compiler_is_named(start, tmp_path):
    message = output(start(tmp_path / "cache", TILESTITCH_CXX="no-such-compiler"))
    assert "CompileError" in message
    assert "no C++ compiler 'no-such-compiler'" in message

"""Ranks on four hosts, which are network namespaces joined by slow links."""

import subprocess
import sys
import time

import pytest
from checkpoints import GRANITE, LLAMA, write_llama
from launching import ANYWHERE, needs_mpi
from network import is_possible, network

from tilestitch.cli import main

pytestmark = [needs_mpi, pytest.mark.skipif(not is_possible(), reason="it needs root and iproute2")]

TIMEOUT = 2
# The ranks report through files, since what they print must cross the network too.
UNTIL_CUT = f"""
import pathlib, sys, time
import numpy as np
import tilestitch as ts

folder, group = pathlib.Path(sys.argv[1]), ts.dist.Group()
total, x = ts.jit(lambda x: group.all_reduce(x)), np.ones(int(sys.argv[2]))
assert (total(x) == 4).all()
group.timeout = {TIMEOUT}
(folder / f"running-{{group.rank}}").touch()
try:
    for _ in range(100_000):
        start = time.monotonic()
        total(x)
except TimeoutError:
    (folder / f"draft-{{group.rank}}").write_text(str(time.monotonic() - start))
    (folder / f"draft-{{group.rank}}").rename(folder / f"raised-{{group.rank}}")
time.sleep(60)
"""


@pytest.fixture
def hosts():
    with network(4, megabits=200, delay=0.0005) as made:
        yield made


@pytest.mark.parametrize("config", [LLAMA, GRANITE], ids=["llama", "granite"])
def test_the_tokens_of_one_process(hosts, config, tmp_path, capsys):
    write_llama(tmp_path, config)
    line = ["generate", "--model", str(tmp_path), "--json", "--max-tokens", "16"]
    line += ["café", "a long prompt, " * 9]
    assert main(line) == 0
    command = sys.executable, "-m", "tilestitch", *line
    job = hosts.start(*command, environment=ANYWHERE, stdout=subprocess.PIPE)
    assert job.communicate()[0] == capsys.readouterr().out
    assert job.returncode == 0


def all_four(folder, word, job):
    deadline = time.monotonic() + 120
    while len(files := list(folder.glob(f"{word}-*"))) < 4:
        assert job.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return files


@pytest.mark.parametrize("length", [3, 300_000])
def test_every_rank_raises_when_a_link_is_cut(hosts, length, tmp_path):
    job = hosts.start(sys.executable, "-c", UNTIL_CUT, tmp_path, length, environment=ANYWHERE)
    try:
        all_four(tmp_path, "running", job)
        hosts.cut(2)
        waits = [float(file.read_text()) for file in all_four(tmp_path, "raised", job)]
    finally:
        job.kill()
        job.wait()
    # A second wait would double it. The rest is slack for a busy machine.
    assert max(waits) < 1.9 * TIMEOUT

import os
import re
import subprocess
import sys
import textwrap

import pytest

import tilestitch as ts

IMPORTS = "import os, sys, time\nimport numpy as np\nimport tilestitch as ts\n"
#: The modules of the `peers` extra.
PEERS = ("joblib", "numba", "pandas", "scipy", "sentence_transformers", "torch", "transformers")


def fail_if_a_peer_is_missing(report):
    """Under TILESTITCH_REQUIRE_PEERS=1, as in CI, `importorskip` of a peer fails."""
    if report.skipped and os.environ.get("TILESTITCH_REQUIRE_PEERS", "0") not in ("", "0"):
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
        if re.search(rf"(could not import|No module named|module) '({'|'.join(PEERS)})\b", reason):
            report.outcome = "failed"
            report.longrepr = f"TILESTITCH_REQUIRE_PEERS is set. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_a_peer_is_missing((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_a_peer_is_missing((yield))


@pytest.fixture
def interpreting():
    with ts.options(interpret=True):
        yield


@pytest.fixture
def start(tmp_path):
    """Starts a script in a fresh interpreter, with these environment variables."""
    processes = []

    def start(source, prefix=(), **variables):
        script = tmp_path / f"script{len(processes)}.py"
        script.write_text(IMPORTS + textwrap.dedent(source))
        process = subprocess.Popen(
            [*prefix, sys.executable, "-u", script],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.kill()
        process.wait()
        process.stdout.close()


@pytest.fixture
def run(start):
    """Runs a script to a clean end, and gives what it printed."""

    def run(source, prefix=(), **variables):
        process = start(source, prefix, **variables)
        output = process.communicate(timeout=300)[0]
        assert process.returncode == 0, output
        return output.strip()

    return run


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """Makes a shell script the C++ compiler. `$REAL` is the real one."""
    monkeypatch.setenv("REAL", os.environ.get("TILESTITCH_CXX") or os.environ.get("CXX") or "c++")

    def use(body, name="compiler"):
        path = tmp_path / name
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o700)
        monkeypatch.setenv("TILESTITCH_CXX", str(path))

    return use


@pytest.fixture
def mounting():
    """A command prefix that first runs shell commands in a mount namespace of its own."""
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    probe = subprocess.run(["env", *private, "mount -t tmpfs none /mnt"], capture_output=True)
    if probe.returncode:
        pytest.skip("mount namespaces are not available")
    return lambda commands: [*private, f'{commands} && exec "$@"', "sh"]

"""Looking into the compiler: `explain`, dumps, edits, and the switches for bisecting."""

import os
import pty
import re
import subprocess
import sys

import numpy as np
import pytest

import tilestitch as ts

X = np.random.default_rng(0).standard_normal((64, 300), np.float32)


def centred(x):
    e = np.exp(x)
    weights = e / e.sum(axis=1, keepdims=True)
    out = weights - weights.mean(axis=0)
    for i in range(len(x)):
        out[i, :2] += 1
    return out


def line(offset):
    return centred.__code__.co_firstlineno + offset


def test_explain_names_lines_kernels_loops_and_reasons():
    with ts.options(grain=1024, stop_after="emit"):
        text = ts.jit(centred, dynamic={"x": 0}).compile(X).explain()
    # Before it comes the form for few rows, in which each row is cut into parts.
    first = text[text.index("  k2 at") : text.index("  k3 at")]
    assert f"fuses   test_opening.py:{line(1)}, {line(2)}\n" in first
    assert "reads   x\n" in first
    assert "writes  weights\n" in first
    assert "why     ends" in first
    assert f"test_opening.py:{line(4)}  chunked: an iteration is too small" in text
    assert re.search(r"split-ops +\d+\.\d\d ms", text)


def test_explain_gives_the_size_of_each_temporary():
    def twice_sorted(x):
        ordered = np.sort(x, axis=0)
        return np.sort(ordered, axis=1)

    with ts.options(stop_after="emit"):
        x = np.zeros((1024, 512), np.float32)
        constant = ts.jit(twice_sorted).compile(x).explain()
        dynamic = ts.jit(twice_sorted, dynamic={"x": 0}).compile(x).explain()
    assert "ordered: float32[1024, 512], 2 MiB\n" in constant
    assert "ordered: float32[x.shape[0], 512], 2 KiB * x.shape[0]\n" in dynamic


def test_the_program_means_the_same_after_each_stage():
    compiled, x = ts.jit(centred), X[:6, :40]
    with ts.options(grain=32, stop_after="emit"):
        stages = re.findall(r"(\S+) +[\d.]+ ms", compiled.compile(x).explain())
    assert {"inline-maps", "simplify-2", "emit"} <= set(stages)
    for stage in stages:
        with ts.options(grain=32, stop_after=stage):
            fresh = ts.jit(centred)
            np.testing.assert_allclose(fresh(x), centred(x), atol=1e-6)
            assert re.findall(r"(\S+) +[\d.]+ ms", fresh.compile(x).explain())[-1] == stage
    refusal = pytest.raises(ValueError, match=r"'tiling', but the stages are simplify, .*emit")
    with ts.options(stop_after="tiling"), refusal:
        compiled(x)


RELEASED_STAGES = [
    *("simplify", "remove-dead-code", "inline-maps", "find-products", "trim-sorts", "chunk-loops"),
    *("separate-full-tiles", "hoist-checks", "raise-loops", "place-scalars", "simplify-2"),
    *("inline-maps-2", "split-reductions", "split-ops", "simplify-3", "name-kernels"),
    *("lower-kernels", "remove-dead-code-2", "mark-final-stores", "release-buffers", "emit"),
]


@pytest.mark.parametrize("stage", RELEASED_STAGES)
def test_a_released_stage_is_still_accepted(stage):
    """One that is gone needs a successor in src/driver/retired_stages.h."""
    compiled, x = ts.jit(centred), X[:6, :40]
    with ts.options(stop_after=stage):
        np.testing.assert_allclose(compiled(x), centred(x), atol=1e-6)
        assert "Stopped after" in compiled.compile(x).explain()


def test_dumps_and_edits(tmp_path):
    def shifted(x):
        return x + 12345

    def call(**options):
        with ts.options(dump_dir=tmp_path, **options):
            return ts.jit(shifted)(np.arange(3)).tolist()

    assert call() == [12345, 12346, 12347]
    (folder,) = tmp_path.iterdir()
    names = {path.name for path in folder.iterdir()}
    assert {"00-input.ir", "01-simplify.ir", "control.cpp", "k0.cpp", "explain.txt"} <= names
    assert "launch" in max(folder.glob("*.ir")).read_text()

    kernel = folder / "k0.cpp"
    kernel.write_text(kernel.read_text().replace("12345", "7"))
    assert call(keep_edits=True) == [7, 8, 9]
    assert call(keep_edits=True, grain=99)[0] == 12345, "another variant has another folder"
    kernel.write_text("not C++")
    with pytest.raises(ts.CompileError, match="not C"):
        call(keep_edits=True)
    assert call()[0] == 12345
    assert "12345" in kernel.read_text()


def test_fusion_can_be_switched_off():
    compiled = ts.jit(centred)
    with ts.options(fuse=False):
        np.testing.assert_allclose(compiled(X), centred(X), atol=1e-6)
        unfused = compiled.compile(X).explain()
    with ts.options(stop_after="emit"):
        assert unfused.count("\n  k") > compiled.compile(X).explain().count("\n  k")
    assert "fusion is switched off" in unfused


def test_memory_reuse_can_be_switched_off():
    @ts.jit
    def diffuse(x, steps):
        for _ in range(steps):
            x = x[::-1] * 0.5 + x
        return x

    x = np.ones(300_000, np.float32)
    want = [diffuse(x, 40) for _ in range(3)][-1]
    assert diffuse.stats.peak_bytes < 30 * x.nbytes
    with ts.options(reuse_memory=False, verify=True):
        np.testing.assert_array_equal(diffuse(x, 40), want)
    assert diffuse.stats.peak_bytes >= 40 * x.nbytes
    assert diffuse.stats.reuse_edges == diffuse.stats.replayed_tasks == 0


def test_a_long_compilation_shows_its_progress_on_a_terminal(compiler, tmp_path):
    compiler('sleep 1.5; exec $REAL "$@"')
    script = tmp_path / "slow.py"
    script.write_text("import tilestitch as ts\ndef slow(n): return n + 1\nts.jit(slow)(1)\n")
    screen, terminal = pty.openpty()
    environment = os.environ | {"TILESTITCH_CACHE_DIR": str(tmp_path), "TERM": "xterm"}
    subprocess.run([sys.executable, script], stderr=terminal, env=environment, check=True)
    os.set_blocking(screen, False)
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert "tilestitch: slow: compiling" in shown

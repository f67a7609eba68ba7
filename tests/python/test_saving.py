"""`Program.save`, `ts.load` and `tilestitch inspect`."""

import collections
import dataclasses
import os
import runpy
import types
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from workloads import WORKLOADS

import tilestitch as ts
from tilestitch.cli import main

FIXTURES = Path(__file__).parents[1] / "fixtures"
X = np.arange(12, dtype=np.float32).reshape(4, 3)
Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass
class Batch:
    x: np.ndarray
    scale: float


@pytest.fixture
def path(tmp_path):
    return tmp_path / "program.tsp"


@pytest.fixture
def reloaded(path):
    """Saves and loads. The interpreter spares a compiler where only the call is under test."""

    def reloaded(function, *args, **kwargs):
        with ts.options(interpret=True):
            function.compile(*args, **kwargs).save(path)
            return ts.load(path)

    return reloaded


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "double.tsp"
    ts.jit(lambda x: x * 2, dynamic={"x": 0}).compile(X).save(path, {"note": "a\x1b[2Jb"})
    return path.read_bytes()


def test_a_loaded_program_needs_no_compiler_and_no_file(whole, path, monkeypatch):
    path.write_bytes(whole)
    monkeypatch.setenv("TILESTITCH_CXX", "no-such-compiler")
    program = ts.load(path)
    path.unlink()
    np.testing.assert_array_equal(program(X[:3]), X[:3] * 2)
    assert isinstance(program, ts.Program)
    assert program.metadata == {"note": "a\x1b[2Jb"}
    assert program.memory_needed(X) == 64
    with pytest.raises(ValueError, match="argument x has length 2 on axis 1"):
        program(X[:, :2])
    with pytest.raises(TypeError, match="argument x is float64"):
        program(X.astype(float))


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_saved_ir_gives_the_same_kernels(name, path, tmp_path):
    workload = WORKLOADS[name]
    with ts.options(stop_after="emit"):
        compiled = ts.jit(workload.function, dynamic=workload.dynamic)
        program = compiled.compile(*workload.inputs(np.random.default_rng(0), True))
        program.save(path)
        rebuilt = ts.load(path)
    assert rebuilt.explain().partition("Stages")[0] == program.explain().partition("Stages")[0]


@pytest.mark.parametrize("interpret", [False, True])
def test_the_version_1_file_opens(interpret):
    source = runpy.run_path(str(FIXTURES / "version1.py"))
    with ts.options(interpret=interpret):
        program = ts.load(FIXTURES / "version1.tsp")
    for rows in (4, 37):
        ours, theirs = source["arguments"](rows), source["arguments"](rows)
        got, want = program(*ours), source["everything"](*theirs)
        np.testing.assert_equal(ours, theirs)
        np.testing.assert_allclose(got.pop("floats"), want.pop("floats"), rtol=1e-4)
        np.testing.assert_equal(got, want)
    with pytest.raises(IndexError, match=r"version1\.py:\d+: .*99"):
        program(ours[0], np.array([0, 100]), *ours[2:])


@pytest.mark.parametrize("interpret", [False, True])
def test_the_version_2_file_opens(interpret, capsys):
    source = runpy.run_path(str(FIXTURES / "version2.py"))
    with ts.options(interpret=interpret):
        program = ts.load(FIXTURES / "version2.tsp")
    for rows in (1, 9):
        arguments = source["arguments"](rows)
        np.testing.assert_array_equal(program(*arguments), source["expected"](*arguments))
    assert main(["inspect", str(FIXTURES / "version2.tsp")]) == 0
    shown = capsys.readouterr().out
    assert all(f"packed as panels16{kind}," in shown for kind in ("", ".nibbles", ".scales"))


def test_packed_weights_may_be_arguments_of_a_loaded_program(reloaded):
    w = ts.pack(np.arange(40 * X.shape[1], dtype=np.float32).reshape(40, -1), bits=8)
    program = reloaded(ts.jit(lambda x, w: x @ w.T), X, w)
    np.testing.assert_array_equal(program(X, w), X @ w.T)
    with pytest.raises(TypeError, match="compiled for range"):
        program(X, w[1:])


def test_large_weights_are_mapped_and_outlive_their_file(path, run):
    w = ts.pack(np.ones((4096, 4096), np.float32))
    ts.jit(lambda x: x @ w.T).compile(np.ones(4096, np.float32)).save(path)
    printed = run(f"""
        import os, re
        def private():
            return int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1])
        before = private()
        program = ts.load({str(path)!r})
        grown = private() - before
        os.remove({str(path)!r})
        print(grown < 8000, program(np.ones(4096, np.float32)).min())
    """)
    assert printed == "True 4096.0"


def test_an_unknown_layout_is_refused_by_name(path):
    whole = (FIXTURES / "version2.tsp").read_bytes().replace(b"panels16.scales", b"panels99.scales")
    path.write_bytes(whole[:-4] + zlib.crc32(whole[:-4]).to_bytes(4, "little"))
    with pytest.raises(ValueError, match=r"packed layout.*panels99"):
        ts.load(path)


def test_containers_defaults_and_constants(reloaded):
    def f(batch, more, /, count=2, *, kind=np.float64, names=("a",)):
        x = (batch.x * batch.scale + more["bias"][0]).astype(kind)
        return {names[0]: Pair(x.min(), x), 7: [count + 1, None, "text", 0.5, Batch(x, 1.0)]}

    args = Batch(X, 2.0), {"bias": [X[0]]}
    program = reloaded(ts.jit(f), *args)
    got, want = program(*args, count=5), f(*args, count=5)
    np.testing.assert_array_equal(got[7].pop().x, want[7].pop().x)
    np.testing.assert_equal(got, want)
    assert (type(got["a"].low), type(got[7][0]), program(*args)[7][0]) == (np.float64, int, 3)
    for message, changed, keywords in [
        (
            "kind is .*float32.*, but the program was compiled for float64",
            args,
            {"kind": np.float32},
        ),
        (r"names\[0\] is 'b'", args, {"names": ("b",)}),
        ("batch.scale must be of type float, not float32", (Batch(X, X[0, 0]), args[1]), {}),
        ("needs batch.x, which batch lacks", (X, args[1]), {}),
        ("of 1 items", (args[0], {"bias": [X[0], X[0]]}), {}),
        (r"with the keys \['bias'\]", (args[0], {}), {}),
    ]:
        with pytest.raises(TypeError, match=message):
            program(*changed, **keywords)


def test_self_is_passed_unless_it_is_captured_and_stored(reloaded):
    class Layer:
        def __init__(self):
            self.weight = X.astype(ml_dtypes.bfloat16).T
            self.bias = np.arange(8, dtype=np.float32)[::-2]

        @ts.jit
        def forward(self, x):
            return self.shift(x @ self.weight), self.weight

        def shift(self, y):
            return y + self.bias + np.array([1, 2, 3, 4], np.float32)

    layer = Layer()
    want = layer.forward.__wrapped__(X)[0]
    like = types.SimpleNamespace(**vars(layer))
    np.testing.assert_array_equal(reloaded(layer.forward, X)(like, X)[0], want)
    program = reloaded(ts.jit(lambda x: layer.forward(x)), X)
    layer.weight[...] = 0
    got, weight = program(X)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(weight, X.T)
    assert not weight.flags.writeable


def test_arguments_that_were_one_array_must_be_so(reloaded):
    program = reloaded(ts.jit(lambda a, b: a + b), X, X)
    np.testing.assert_array_equal(program(X, X), 2 * X)
    with pytest.raises(TypeError, match="b and a as one array"):
        program(X, X.copy())


def test_what_cannot_be_saved_is_refused(reloaded, path):
    state = np.zeros(3, np.float32)

    def accumulate(x):
        state[:] += x[0]

    with pytest.raises(ValueError, match=r"cannot save state .* the program writes it"):
        reloaded(ts.jit(accumulate), X)
    with pytest.raises(ValueError, match="x and the captured X as one array"):
        reloaded(ts.jit(lambda x: x + X), X)
    with pytest.raises(TypeError, match=r"steps\[0\] is a function"):
        reloaded(ts.jit(lambda x, steps: steps[0](x)), X, [lambda x: x])
    assert not list(path.parent.iterdir())


def test_saving_is_atomic(whole, path, run):
    path.write_bytes(whole)
    printed = run(f"""
        import resource, signal
        program = ts.load({str(path)!r})
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        try:
            program.save({str(path)!r})
        except OSError as error:
            print(error.strerror)
    """)
    assert printed == "File too large"
    assert path.read_bytes() == whole
    assert not list(path.parent.glob(".*"))


def test_the_frame_is_as_documented(whole):
    assert whole[:12] == b"\x89TSP\r\n\x1a\n\x02\0\0\0"
    assert int.from_bytes(whole[12:20], "little") == len(whole)
    assert int.from_bytes(whole[-4:], "little") == zlib.crc32(whole[:-4])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda b: b"", "is empty"),
        (lambda b: b[:10], "is truncated"),
        (lambda b: b[:-1], "is truncated: it has"),
        (lambda b: b + b"\n", "is damaged: it has"),
        (lambda b: b[:500] + bytes([b[500] ^ 1]) + b[501:], "checksum does not match"),
        (lambda b: b[:8] + b"\x03" + b[9:], "format version 3, .* use a newer release"),
        (lambda b: b.replace(b"\r\n", b"\n"), "copied as text"),
        (lambda b: b'{"traceEvents": []}', "is not a saved Tilestitch program"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(whole, path, capsys, damage, message):
    path.write_bytes(damage(whole))
    with pytest.raises(ValueError, match=f"program.tsp .*{message}") as raised:
        ts.load(path)
    assert main(["inspect", str(path)]) == 1
    assert capsys.readouterr().err == f"tilestitch: error: {raised.value}\n"


def test_a_missing_file_or_folder(whole, path):
    with pytest.raises(FileNotFoundError, match=r"program\.tsp"):
        ts.load(path)
    with pytest.raises(IsADirectoryError):
        ts.load(path.parent)
    path.write_bytes(whole)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        ts.load(path).save(path.parent / "nowhere/program.tsp")


def test_inspect(whole, path, capsys):
    path.write_bytes(whole)
    assert main(["inspect", str(path), "--explain"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    for fact in ("x float32[any, 3], C order", "runs here as it is", r"a\x1b[2Jb", "Kernels k0"):
        assert fact in printed


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="it names an x86 processor")
def test_code_can_be_built_for_an_older_processor(path, monkeypatch, capsys):
    monkeypatch.setenv("TILESTITCH_CXX", "c++ -march=x86-64-v2")
    ts.jit(lambda x: x @ x.T + 1).compile(X).save(path)
    np.testing.assert_array_equal(ts.load(path)(X), X @ X.T + 1)
    main(["inspect", str(path)])
    printed = capsys.readouterr().out
    assert "sse4_2" in printed
    assert "avx" not in printed

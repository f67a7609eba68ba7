"""`print`, and functions of ctypes."""

import ctypes
import io
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.ctypeslib import ndpointer

import tilestitch as ts

SOURCE = """
extern "C" {
float mix(signed char a, float b, long c, double d, bool e) { return a + b + c + d + e; }
void scale(double* x, long n, long step, double by) {
  for (long i = 0; i < n; ++i) x[i * step] *= by;
}
void add(double* to, const double* from, const int* n) {
  for (int i = 0; i < *n; ++i) to[i] += from[i];
}
int count(const double* x, int n, int* first) { *first = int(x[0]); return n; }
long many(long a, long b, long c, long d, long e, long f, long g, long h, int i, const char* s) {
  return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + s[1];
}
}
"""
DOUBLES, INTS = ctypes.POINTER(ctypes.c_double), ctypes.POINTER(ctypes.c_int)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("native") / "library.so"
    command = [os.environ.get("CXX", "c++"), "-shared", "-fPIC", "-xc++", "-", "-o", path]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    found, c = ctypes.CDLL(str(path)), ctypes
    for name, returns, *kinds in (
        ("mix", c.c_float, c.c_byte, c.c_float, c.c_long, c.c_double, c.c_bool),
        ("scale", None, c.c_void_p, c.c_long, c.c_long, c.c_double),
        ("add", None, DOUBLES, DOUBLES, INTS),
        ("count", c.c_int, ndpointer(float, flags="C"), c.c_int, INTS),
        ("many", c.c_long, *[c.c_long] * 8, c.c_int, c.c_char_p),
    ):
        getattr(found, name).restype, getattr(found, name).argtypes = returns, kinds
    return found


@pytest.fixture(
    params=[{"interpret": True}, {"verify": True, "threads": 4}], ids=["interpreted", "compiled"]
)
def _each_way(request):
    with ts.options(**request.param):
        yield


@pytest.mark.usefixtures("_each_way")
def test_ctypes_as_it_is_written_for_python(library):
    def f(x):
        total = 0.0
        for i in range(len(x)):
            total += library.mix(-i, x[i, 0], 3, 0.5, i > 1)
        y = x + 1
        library.scale(y[:, 1].ctypes.data, len(y), y.strides[0] // 8, 2.0)
        library.add(
            x.ctypes.data_as(DOUBLES), y.ctypes.data_as(DOUBLES), ctypes.byref(ctypes.c_int(4))
        )
        first = ctypes.c_int()
        found = library.count(y[1], 7, ctypes.byref(first))
        return (
            total,
            y.sum(),
            found,
            first.value,
            library.many(1, 2, 3, 4, 5, 6, 7, len(x), -9, b"NT"),
        )

    ours, theirs = np.arange(12.0).reshape(4, 3), np.arange(12.0).reshape(4, 3)
    assert ts.jit(f)(ours) == f(theirs)
    np.testing.assert_array_equal(ours, theirs)


def test_tasks_wait_only_for_the_views_that_they_use(library):
    add = ts.native(library.add, writes=0)

    def f(x, y):
        for i in range(len(x)):
            add(x[i], y, len(y))
        for i in range(1, len(x), 2):
            add(x[i], x[i - 1], len(y))
        return x.sum()

    x, y = np.ones((8, 50)), np.arange(50.0)
    y.flags.writeable = False
    compiled = ts.jit(f)
    with ts.options(verify=True):
        assert compiled(x.copy(), y) == f(x.copy(), y)
    assert compiled.stats.tasks >= 12
    assert compiled.stats.critical_path <= 4
    assert "call of add" in compiled.compile(x, y).explain()


def test_bad_calls(library, tmp_path):
    x, add = np.ones((4, 4)), ts.native(library.add, writes=0)
    for f, message in (
        (lambda x: library.count(x.T, 1, None), "contiguous"),
        (lambda x: add(x.astype(int), x, 1), "points to float64"),
        (lambda x: library.add(x, x, None), r"pass its \.ctypes"),
        (lambda x: library.mix(x[0, 0], 1, 1, 1, 1), "cannot be passed as a c_byte"),
        (lambda x: library.mix(1), "takes 5 arguments"),
    ):
        with pytest.raises(TypeError, match=message):
            ts.jit(f)(x)
    with pytest.raises(ValueError, match="not a pointer"):
        ts.native(library.mix, writes=1)
    with pytest.raises(ValueError, match="native function cannot be saved"):
        ts.jit(lambda x: add(x, x, 1)).compile(x).save(tmp_path / "f.tsp")


def report(x, n):
    print("start", n, x.shape, None, {"n": n})
    found = []
    for i in range(n):
        if x[i] > 1:
            found.append(i)
            print(f"{i:>3}: {x[i]:.2f} {x[i]!r} {{x}}", "%d%%" % i, "{}".format(x[i] * 1j), sep="|")  # noqa: UP031, UP032
    print(x[:n] * 2, found, "sum=" + str(x.sum()), np.uint8(n), n > 2, end="!\n")
    x += 1
    print(*x.shape, x, x[:0], file=sys.stdout, flush=True)


@pytest.mark.usefixtures("_each_way")
def test_print(capsys):
    report(np.arange(5, dtype=np.float32), 4)
    wanted = capsys.readouterr().out
    ts.jit(report, dynamic=True)(np.arange(5, dtype=np.float32), 4)
    assert capsys.readouterr().out == wanted


def test_print_stops_just_where_an_error_does(capsys):
    def f(x, places):
        print("before")
        picked = x[places]
        print("after")
        return picked

    places = np.arange(2_000_000) % 3
    places[-1] = 9
    compiled = ts.jit(f)
    for _ in range(5):
        with ts.options(threads=4), pytest.raises(IndexError):
            compiled(np.ones(3), places)
        assert capsys.readouterr().out == "before\n"


def test_a_print_that_fails():
    closed = io.StringIO()
    closed.close()
    with pytest.raises(RuntimeError, match="print has failed"):
        ts.jit(lambda x: print(x, file=closed))(1.0)


def test_a_program_that_calls_out_can_be_dumped(tmp_path, capsys):
    with ts.options(dump_dir=tmp_path):
        ts.jit(lambda x: print(x.sum() + np.random.randint(1)))(np.ones(3))
    assert capsys.readouterr().out == "3.0\n"
    assert any(tmp_path.rglob("*.cpp"))

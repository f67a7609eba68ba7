"""The disk cache, and the C++ compiler that fills it."""

import os
import shutil
import tempfile

import numpy as np
import pytest

import tilestitch as ts
from tilestitch import cli

PROGRAM = "print(ts.jit(lambda x: x[2] * 3)(np.arange(5)))"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "a 'cache' with \"quotes\" and $HOME"
    monkeypatch.setenv("TILESTITCH_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def builds(compiler, tmp_path):
    """Counts the libraries that have been linked."""
    log = tmp_path / "builds"
    log.touch()
    compiler(f'case "$*" in *-shared*) echo >> {log};; esac; exec $REAL "$@"')
    return lambda: log.stat().st_size


def compile_and_run(factor=3):
    f = ts.jit(lambda x: x[2] * factor)
    assert f(np.arange(5)) == 2 * factor
    return f


def test_processes_fill_one_cache_and_a_later_one_only_reads_it(start, run, cache, builds):
    processes = [start(PROGRAM) for _ in range(4)]
    assert [process.communicate(timeout=300)[0] for process in processes] == ["6\n"] * 4
    assert len(list(cache.iterdir())) == 1
    before = builds()
    assert run(PROGRAM) == "6"
    assert builds() == before


def test_a_damaged_entry_is_rebuilt_and_does_not_harm_loaded_code(cache, builds):
    compile_and_run(4)
    (other,) = cache.iterdir()
    loaded = compile_and_run()
    (entry,) = set(cache.iterdir()) - {other}
    whole = entry.read_bytes()
    flipped = whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:]
    for count, damaged in enumerate([b"", whole[:4096], flipped, other.read_bytes()], 3):
        entry.write_bytes(damaged)
        assert loaded(np.arange(5)) == 6
        compile_and_run()
        assert builds() == count
        assert entry.stat().st_size == len(whole)


def test_a_killed_compiler_is_an_error_and_leaves_nothing(cache, compiler, tmp_path, monkeypatch):
    temporary = tempfile.mkdtemp(dir=tmp_path)
    monkeypatch.setenv("TMPDIR", temporary)
    compiler(f'[ -e {tmp_path}/mended ] && exec $REAL "$@"; touch "$TMPDIR/part"; kill -9 $$')
    with pytest.raises(ts.CompileError, match=r"the C\+\+ compiler .* was killed"):
        compile_and_run()
    assert not [*cache.iterdir(), *os.listdir(temporary)]
    (tmp_path / "mended").touch()
    compile_and_run()


def test_a_process_killed_while_compiling_holds_up_no_other(start, cache, compiler, tmp_path):
    compiler(f'[ -e {tmp_path}/mended ] && exec $REAL "$@"; kill -9 $PPID')
    assert start(PROGRAM, TMPDIR=tmp_path).wait(300) == -9
    assert not list(cache.iterdir())
    (tmp_path / "mended").touch()
    compile_and_run()


@pytest.mark.parametrize("options", ["ro", "noexec", "size=4k"])
def test_a_read_only_noexec_or_full_folder(options, run, mounting, tmp_path):
    cache = tmp_path / "mounted"
    cache.mkdir()
    prefix = mounting(f"mount -t tmpfs -o mode=700,{options} none {cache}")
    source = f"{PROGRAM}\nprint(len(os.listdir({str(cache)!r})))"
    output = run(source, prefix, TILESTITCH_CACHE_DIR=cache)
    assert output.split() == ["6", "1" if options == "noexec" else "0"]


def test_no_folder_needs_to_allow_running_code(run, mounting, tmp_path):
    folder = tmp_path / "mounted"
    folder.mkdir()
    prefix = mounting(f"mount -t tmpfs -o mode=700,noexec none {folder}")
    assert run(PROGRAM, prefix, TILESTITCH_CACHE_DIR=folder, TMPDIR=folder) == "6"


def test_a_folder_that_anyone_may_write_is_not_used(cache):
    cache.mkdir()
    cache.chmod(0o777)
    compile_and_run()
    assert not list(cache.iterdir())


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_entry_or_folder_is_not_used(cache, builds):
    compile_and_run()
    (entry,) = cache.iterdir()
    for count, path in enumerate([entry, cache], 2):
        os.chown(path, 12345, 12345)
        compile_and_run()
        assert builds() == count


def test_a_cache_that_cannot_be_made_is_done_without(cache, builds):
    cache.write_text("a file")
    compile_and_run()
    assert (builds(), cache.read_text()) == (1, "a file")


@pytest.mark.skipif(not shutil.which("clang++"), reason="Clang is not installed")
def test_clang_compiles_masked_loops(monkeypatch):
    def halvings(x):
        counts = np.zeros(len(x), np.int64)
        for i in range(len(x)):
            left = x[i]
            while left > 1:
                left /= 2
                counts[i] += 1
        return counts, x[x > 9]

    monkeypatch.setenv("TILESTITCH_CXX", "clang++")
    x = np.arange(1001.0)
    for got, want in zip(ts.jit(halvings, dynamic=True)(x), halvings(x), strict=True):
        np.testing.assert_array_equal(got, want)


def test_another_compiler_has_its_own_entries(cache, compiler):
    for count, body in enumerate(['exec $REAL "$@"', 'exec $REAL -DUPGRADED "$@"'], 1):
        compiler(body)
        compile_and_run()
        assert len(list(cache.iterdir())) == count


def test_another_processor_has_its_own_entries(cache, run, mounting, tmp_path):
    compile_and_run()
    (tmp_path / "cpuinfo").write_text("model name\t: another\n")
    assert run(PROGRAM, mounting(f"mount --bind {tmp_path}/cpuinfo /proc/cpuinfo")) == "6"
    assert len(list(cache.iterdir())) == 2


def test_the_cap_removes_what_was_used_longest_ago(cache, monkeypatch):
    monkeypatch.setenv("TILESTITCH_CACHE_MB", "1")
    compile_and_run()
    (reused,) = cache.iterdir()
    stale, recent, users = (cache / name for name in ("a" * 32 + ".so", "b" * 32 + ".so", "c.so"))
    for path in (stale, recent, users):
        path.write_bytes(bytes(600_000))
    for time, path in enumerate([users, reused, stale, recent]):
        os.utime(path, (time, time))
    compile_and_run()
    compile_and_run(4)
    assert [path.exists() for path in (users, reused, stale, recent)] == [True, True, False, True]


def test_a_cap_that_is_no_number_is_named(monkeypatch):
    monkeypatch.setenv("TILESTITCH_CACHE_MB", "1G")
    with pytest.raises(ValueError, match='TILESTITCH_CACHE_MB is "1G"'):
        compile_and_run()


def test_the_command_shows_and_clears_the_cache(cache, capsys):
    assert cli.main(["cache", "clear"]) == 0
    compile_and_run()
    (cache / "notes.txt").touch()
    assert cli.main(["cache", "info"]) == 0
    assert f"folder:  {cache}\nentries: 1\n" in capsys.readouterr().out
    assert cli.main(["cache", "clear"]) == 0
    assert "Removed 1 entries" in capsys.readouterr().out
    assert os.listdir(cache) == ["notes.txt"]


def test_a_missing_compiler_is_named_and_the_interpreter_needs_none(monkeypatch):
    monkeypatch.setenv("TILESTITCH_CXX", "no-such-compiler")
    with pytest.raises(ts.CompileError, match=r"no C\+\+ compiler 'no-such-compiler'"):
        compile_and_run()
    with ts.options(interpret=True):
        compile_and_run()


@pytest.mark.parametrize(
    ("body", "message"),
    [(r"printf 'd\351faut'; exit 1", "failed:\nd.faut"), ("exit 0", "cannot load the code")],
)
def test_a_broken_compiler_is_reported(body, message, compiler, cache):
    compiler(body)
    with pytest.raises(ts.CompileError, match=message):
        compile_and_run()
    assert not list(cache.iterdir())

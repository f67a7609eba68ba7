"""Separate CMake projects, built against what `cmake --install` gives."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from launching import mpirun, needs_mpi
from workloads import WORKLOADS

import tilestitch as ts

ROOT = Path(__file__).parents[2]
BUILD = os.environ.get("TILESTITCH_BUILD_DIR")

pytestmark = pytest.mark.skipif(not BUILD, reason="TILESTITCH_BUILD_DIR names no build to install")


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def build_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    output("cmake", "--install", BUILD, "--component", "cpp", "--prefix", folder / "staged")
    prefix = (folder / "staged").rename(folder / "moved elsewhere")

    def build(source, binary):
        output("cmake", "-GNinja", "-S", source, "-B", binary, f"-DCMAKE_PREFIX_PATH={prefix}")
        output("cmake", "--build", binary)

    return build


def test_the_runtime_alone_runs_a_program_saved_from_python(build_project, tmp_path):
    workload = WORKLOADS["paged_decode"]
    compiled = ts.jit(workload.function, dynamic=workload.dynamic)
    compiled.compile(*workload.inputs(np.random.default_rng(0), True)).save(tmp_path / "decode.tsp")
    build_project(ROOT / "examples/deploy", tmp_path / "build")
    program = tmp_path / "build/paged_decode"

    printed = output(program, tmp_path / "decode.tsp", env={"PATH": str(tmp_path / "nothing")})
    assert printed == "batch of 3: right\nbatch of 17: right\n"
    linked = set(
        re.findall(r"libtilestitch_(\w+)\.a", (tmp_path / "build/build.ninja").read_text())
    )
    assert linked == {"api", "trace", "runtime", "dist", "program", "tileops", "os"}


def test_the_examples_in_the_cpp_manual_run(build_project, tmp_path):
    """Its CMake text builds its programs, which run in order in one folder."""
    manual = (ROOT / "docs/cpp.md").read_text()
    (tmp_path / "CMakeLists.txt").write_text(re.search(r"```cmake\n(.*?)```", manual, re.S)[1])
    programs = re.findall(r"```cpp\n(// (\w+)\.cpp\n.*?)```", manual, re.S)
    assert len(programs) == manual.count("```cpp")
    for source, name in programs:
        (tmp_path / f"{name}.cpp").write_text(source)
    build_project(tmp_path, tmp_path / "build")
    for _, name in programs:
        output(tmp_path / "build" / name, cwd=tmp_path)

    # What C++ saves, Python loads.
    sums = ts.load(tmp_path / "row_sums.tsp")(np.ones((2, 4), np.float32), scale=0.5)
    assert sums.tolist() == [2, 2]


@needs_mpi
def test_the_manual_links_a_program_of_ranks(build_project, tmp_path):
    lines = re.search(r"```cmake\n(.*?)```", (ROOT / "docs/ranks.md").read_text(), re.S)[1]
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(Example LANGUAGES CXX)\n"
        f'add_executable(ranks "{ROOT}/examples/cpp/ranks.cpp")\n{lines}'
    )
    build_project(tmp_path, tmp_path / "build")
    assert mpirun(2, tmp_path / "build/ranks").stdout.count("the sum is 12,") == 2

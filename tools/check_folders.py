"""Checks what each folder of C++ includes, and that only `src/os` calls the operating system.

`make lint` runs it. "Folders" in docs/development.md gives the reasons.
"""

import re
import sys
from pathlib import Path

BASE = ["os/", "tilestitch/"]
#: Constants and plain structures on which the builder, generated code and the runtime agree.
CONTRACT = [
    "program/exchange_abi.h",
    "program/limits.h",
    "program/native_abi.h",
    "program/packings.h",
]
BACK_END = [*BASE, "ir/", "passes/", "program/", "runtime/", "tileops/", "codegen/", "backend/"]

#: What a folder may include apart from its own headers: all of a folder, or one header.
MAY_INCLUDE = {
    "include/tilestitch": ["tilestitch/"],
    "src/os": [],
    "src/tileops": [],
    "src/ir": [*BASE, *CONTRACT],
    "src/program": BASE,
    "src/builder": [*BASE, *CONTRACT, "ir/", "grad/grad.h", "program/real_form.h"],
    "src/composite": [*BASE, "builder/"],
    "src/passes": [*BASE, "ir/"],
    "src/grad": [*BASE, *CONTRACT, "ir/", "passes/"],
    "src/runtime": [*BASE, "program/", "tileops/library.h"],
    "src/trace": [*BASE, "program/", "runtime/"],
    "src/dist": [*BASE, "program/", "runtime/", "tileops/elementwise.h", "tileops/loops.h"],
    "src/api": [*BASE, "program/", "runtime/", "dist/session.h", "tileops/library.h"],
    "src/mpi": [*BASE, "dist/"],
    "src/codegen": [*BASE, "ir/", "program/"],
    "src/backend": BACK_END,
    "src/cpu": BACK_END,
    "src/cuda": BACK_END,
    "src/driver": [
        *BACK_END,
        *("api/", "builder/", "dist/", "trace/", "cpu/backend.h", "cuda/compile/backend.h"),
    ],
    "python/bindings": [
        *("tilestitch/", "builder/front_end.h", "os/process.h", "cuda/gpu.h", "cuda/staging.h"),
        *("driver/contents.h", "driver/result_shapes.h", "program/saved_program.h"),
        *("tileops/library/keeper.h", "program/limits.h", "composite/table.h"),
        "runtime/placement.h",
    ],
    "python/mpi": ["tilestitch/", "dist/session.h", "mpi/turns.h", "os/process.h"],
}

#: Outside `src/os`, every other `<name.h>` is taken for the system's.
LIBRARIES = ("nanobind/", "numpy/", "mpi.h", "hwloc.h")
SYSTEM_FILE = re.compile(r'"/(?:proc|sys|dev)/[^"]*"')


def complaints(folder, line, beside):
    """`beside` is the folder that holds the line's file."""
    own = folder.removeprefix("src/") + "/"
    if match := re.match(r'\s*#\s*include "(.+?)"', line):
        header = match[1]
        is_neighbour = "/" not in header and (beside / header).exists()
        if ".." in header or not (is_neighbour or header.startswith((own, *MAY_INCLUDE[folder]))):
            yield f"{folder} may not include {header}"
    if folder == "src/os":
        return
    match = re.match(r"\s*#\s*include <(.+\.h)>", line)
    if match and not match[1].startswith(LIBRARIES):
        yield f"only src/os may include <{match[1]}>"
    if match := SYSTEM_FILE.search(line):
        yield f"only src/os may name {match[0]}"


def violations(root):
    for top in ("include", "src", "python"):
        for path in sorted([*(root / top).rglob("*.h"), *(root / top).rglob("*.cpp")]):
            name = path.relative_to(root)
            folder = "/".join(name.parts[:2])
            if folder not in MAY_INCLUDE:
                yield f"{name}: {folder} has no rule in tools/check_folders.py"
                continue
            for number, line in enumerate(path.read_text().splitlines(), 1):
                for text in complaints(folder, line, path.parent):
                    yield f"{name}:{number}: {text}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(__file__).parents[1])) or 0)

#!/usr/bin/env bash
# Runs Python tests with the library, the extension and the generated kernels all built under
# AddressSanitizer and UBSan. Arguments go to pytest, in place of the usual selection.
#
# Needs Debian's clang and libclang-rt-dev. PYTHON is an interpreter with the test dependencies.
set -eu
cd "$(dirname "$0")/.."
python=$(command -v "${PYTHON:-python3}")
build=$PWD/build/sanitize
sanitize="-fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all"

cmake -S . -B "$build" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++ \
  -DCMAKE_CXX_FLAGS="$sanitize" -DCMAKE_UNITY_BUILD=ON \
  -DTILESTITCH_PYTHON=ON -DPython_EXECUTABLE="$python" -DTILESTITCH_TILE_OPTIMISATION=-O0 \
  -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$build/package/tilestitch"
cmake --build "$build" --target _core --parallel "$(nproc)"
tar -C python --exclude='*.so' --exclude=__pycache__ -c tilestitch | tar -C "$build/package" -x

# The compiler itself must not load the sanitizer's runtime.
cat >"$build/c++" <<END
#!/bin/sh
exec env -u LD_PRELOAD clang++ "\$@" -O0 $sanitize
END
chmod +x "$build/c++"

[ $# -gt 0 ] || set -- tests/python/test_task_formation.py \
  "tests/python/test_random_programs.py::test_a_compiled_program_agrees_with_numpy["{0,1,2,3,4,5}"]"
packages=$("$python" -c "import sysconfig; print(sysconfig.get_path('platlib'))")
# -S keeps an installed Tilestitch from being imported instead. Python leaks by design.
PYTHONPATH="$build/package:$packages" TILESTITCH_CXX="$build/c++" PYTHONMALLOC=malloc \
  LD_PRELOAD="$(clang++ -print-file-name="libclang_rt.asan-$(uname -m).so") libstdc++.so.6" \
  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
  "$python" -S -m pytest --capture=sys "$@"

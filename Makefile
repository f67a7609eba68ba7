# Targets set themselves up in .venv. The C++ library is built once, in build/python, for both
# the extension and the C++ tests.
PYTHON ?= python3
VENV ?= .venv
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
ARGS ?=
# The extras that the tests get. With `test,peers`, none skips for want of PyTorch, Numba or SciPy.
EXTRAS ?= test

BIN := $(abspath $(VENV))/bin
BUILD := build/python
CXX_SOURCES = $(shell git ls-files '*.cpp' '*.h')
USER_PATH := $(PATH)
export PATH := $(BIN):$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

# $(call install,EXTRAS,TESTS): an incremental, editable install, with C++ tests ON or OFF.
install = "$(BIN)/pip" install --quiet --no-build-isolation --editable '.$(1)' \
	--config-settings=build-dir=$(BUILD) --config-settings=cmake.define.TILESTITCH_TESTS=$(2)

.PHONY: run test test-gpu lint bench bench-gpu bench-dist bench-models bench-runtime bench-scaling
.PHONY: bench-existing bench-loops bench-products bench-sweep fuzz fuzz-reader clean
.PHONY: bench-gradients wheel test-wheel
.NOTPARALLEL:

run: $(VENV)/build-tools
	@echo "Building Tilestitch; the first time takes a few minutes."
	$(call install,,OFF)
	"$(BIN)/tilestitch" demo --output build/demo

test: $(VENV)/build-tools $(VENV)/oldest-nvrtc
	$(call install,[$(EXTRAS)],ON)
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error --parallel $(JOBS)
	TILESTITCH_BUILD_DIR=$(BUILD) "$(BIN)/pytest" --numprocesses $(JOBS) $(ARGS)

# For PYTHON, without MPI. `auditwheel` names it for the oldest glibc that it runs on.
wheel: $(VENV)/build-tools
	"$(BIN)/pip" install --quiet auditwheel patchelf
	rm -rf build/wheel/plain
	"$(BIN)/pip" wheel --quiet --no-deps --no-build-isolation --wheel-dir build/wheel/plain . \
		--config-settings='build-dir=build/wheel/{wheel_tag}' \
		--config-settings=cmake.define.TILESTITCH_MPI=OFF
	"$(BIN)/auditwheel" repair --wheel-dir dist build/wheel/plain/*.whl

test-wheel: wheel
	tests/wheel/run.sh "$(BIN)/python"

# These three targets download nothing: they use the packages that PYTHON has.
OFFLINE_PYTHON = PYTHONPATH=$(abspath build/gpu/package) $(PYTHON)
install_offline = $(PYTHON) -m pip install --quiet --no-index --no-deps --no-build-isolation \
	--upgrade --target build/gpu/package . --config-settings=build-dir=build/gpu/cmake \
	--config-settings=cmake.define.TILESTITCH_MPI=OFF
test-gpu bench-gpu bench-scaling: PATH := $(USER_PATH)

test-gpu:
	$(install_offline)
	$(OFFLINE_PYTHON) -c "import tilestitch; tilestitch.options(device='cuda')"
	TILESTITCH_TEST_GPU=1 $(OFFLINE_PYTHON) -m pytest tests/cuda --numprocesses $(JOBS) \
		--maxprocesses 8 -o faulthandler_timeout=90 $(ARGS)

bench-scaling:
	$(install_offline)
	$(OFFLINE_PYTHON) -m benchmarks.cores $(ARGS)

bench-gpu:
	$(install_offline)
	$(OFFLINE_PYTHON) -m benchmarks.gpu $(ARGS)

lint: $(VENV)/build-tools
	$(call install,[dev],ON)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/python" tools/check_folders.py
	clang-format --dry-run --Werror $(CXX_SOURCES)
	cmake --preset dev -B build/lint -DTILESTITCH_PYTHON=ON -DTILESTITCH_BENCHMARKS=ON \
		-DPython_EXECUTABLE="$(BIN)/python" -DCMAKE_UNITY_BUILD=ON -DTILESTITCH_GCC12_FLAGS=
	run-clang-tidy -quiet -j $(JOBS) -p build/lint '^(?!.*(nanobind|prelude.cpp))'

# Hours of random inputs, unless COUNT is small. It is the number of random programs, and the other
# random parts follow from it. SEED is that of the first.
SEED ?= $(shell date +%s)
COUNT ?= 3000
fuzz: $(VENV)/build-tools
	$(call install,[test],ON)
	$(BUILD)/tests/cpp/test_ir --gtest_filter='Index.Random*' --gtest_shuffle --gtest_brief=1 \
		--gtest_repeat=$$(($(COUNT) / 6 + 1)) --gtest_break_on_failure
	TILESTITCH_FUZZ=1 "$(BIN)/pytest" tests/python/test_ops_*.py tests/python/test_statements.py \
		tests/python/test_algorithms.py tests/cuda/test_acceptance.py --numprocesses $(JOBS) $(ARGS)
	"$(BIN)/python" tests/python/random_state.py $(SEED) $(COUNT)
	"$(BIN)/python" tests/python/random_programs.py $(SEED) $(COUNT)
	"$(BIN)/python" tests/python/check_nests.py $(SEED) $$((2 * $(COUNT)))
	"$(BIN)/python" tests/python/random_gradients.py $(SEED) $$(($(COUNT) / 3))

# $(call on_loops,SCRIPT): runs it on both sets of programs, and fails afterwards if either fell short.
on_loops = status=0; for programs in loops.py libraries; do \
	"$(BIN)/python" benchmarks/loops/$(1) benchmarks/loops/$$programs $(ARGS) || status=1; \
	done; exit $$status

# With ARGS, only the workloads.
bench: $(VENV)/build-tools
	$(call install,[bench],OFF)
	"$(BIN)/python" -m benchmarks.workloads $(ARGS)
	$(if $(ARGS),,$(call on_loops,race.py))

bench-loops: $(VENV)/build-tools
	$(call install,[bench],OFF)
	$(call on_loops,race.py)

bench-existing: $(VENV)/build-tools
	$(call install,[bench],OFF)
	"$(BIN)/python" benchmarks/loops/race.py benchmarks/loops/existing.py $(ARGS)

bench-gradients: $(VENV)/build-tools
	$(call install,[bench],OFF)
	"$(BIN)/python" -m benchmarks.gradients $(ARGS)

bench-products: $(VENV)/build-tools
	$(call install,[bench],OFF)
	"$(BIN)/python" benchmarks/loops/race.py benchmarks/loops/products.py $(ARGS)

bench-sweep: $(VENV)/build-tools
	$(call install,[bench],OFF)
	$(call on_loops,sweep.py)

# Open MPI runs as root only when told to.
bench-dist: $(VENV)/build-tools
	$(call install,[mpi],OFF)
	OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OPENBLAS_NUM_THREADS=1 \
		mpirun -n 2 "$(BIN)/python" -m benchmarks.dist $(ARGS)

bench-models: $(VENV)/build-tools
	$(call install,[bench],OFF)
	CMAKE_ARGS=-DLLAVA_BUILD=OFF "$(BIN)/pip" install --quiet llama-cpp-python
	"$(BIN)/python" -m benchmarks.models $(ARGS)

bench-runtime: $(VENV)/build-tools
	cmake --preset release -DTILESTITCH_BENCHMARKS=ON -DTILESTITCH_TESTS=OFF
	cmake --build --preset release --target bench_runtime
	build/release/benchmarks/bench_runtime $(ARGS)

fuzz-reader: $(VENV)/build-tools
	cmake --preset fuzz
	cmake --build --preset fuzz --target fuzz_reader
	$(call install,,OFF)
	"$(BIN)/python" -m tests.fuzz.seeds build/fuzz/corpus
	cp tests/fixtures/*.tsp build/fuzz/corpus
	cd build/fuzz && tests/fuzz/fuzz_reader -max_total_time=600 $(ARGS) corpus

clean:
	rm -rf build dist

# In a folder of its own, so that it displaces no other package's NVRTC. Only x86-64 has this release.
$(VENV)/oldest-nvrtc: | $(VENV)/build-tools
	"$(BIN)/pip" install --quiet --no-deps --target "$@" \
		"nvidia-cuda-nvrtc-cu12==12.0.76; platform_machine == 'x86_64'"
	mkdir -p "$@"

$(VENV)/build-tools: pyproject.toml
	$(PYTHON) -m venv "$(VENV)"
	"$(BIN)/pip" install --quiet cmake nanobind ninja numpy scikit-build-core
	touch "$@"

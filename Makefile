# Each target sets up what it needs. PYTHON picks the interpreter, and ARGS is passed on.
PYTHON ?= python3
VENV ?= .venv
comma := ,
BIN := $(VENV)/bin
NATIVE_SOURCES := CMakeLists.txt pyproject.toml $(shell find cpp -type f)
CPP_SOURCES := $(shell find cpp tests -name '*.h' -o -name '*.cc' -o -name '*.cu')

.PHONY: demo examples test bench bench-export gpu-check wheel sanitize test-cuda-on-host test-aarch64 test-avx512 lint format clean
.PRECIOUS: $(VENV)/.extra-%

demo: $(VENV)/.extra-demo $(VENV)/.built
	$(BIN)/jax-cann demo $(ARGS)

examples: $(VENV)/.extra-examples $(VENV)/.built
	$(BIN)/python examples/registration.py
	$(BIN)/python examples/spatial_transformer.py
	$(BIN)/python examples/detector.py
	$(BIN)/python examples/set_abstraction.py
	$(BIN)/python examples/pretrained.py

test: $(VENV)/.extra-test $(VENV)/.built
	$(BIN)/python -m pytest -n auto $(ARGS)

bench: $(VENV)/.extra-bench $(VENV)/.built
	$(BIN)/python -m benchmarks.run --chart speed.png $(ARGS)

bench-export: $(VENV)/.extra-bench $(VENV)/.extra-examples $(VENV)/.built
	$(BIN)/python -m benchmarks.export $(ARGS)

# Uses PYTHON's own packages, and no network. ARGS=--rehearse runs what a CPU can.
gpu-check:
	$(PYTHON) -m benchmarks.gpu_check $(ARGS)

# A manylinux wheel in dist/, with the CPU kernels, for PYTHON's version and this glibc or newer.
wheel: | $(BIN)/python
	$(BIN)/pip install --quiet auditwheel patchelf
	rm -rf build/wheel
	$(BIN)/pip wheel --quiet --no-deps --config-settings cmake.define.JAX_CANN_CUDA=OFF --wheel-dir build/wheel .
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl

# The kernels alone, on random calls: each instruction set, path and thread count against a reference.
CASES ?= 300
SEED ?= 0
define check_kernels
	cmake -S tests/kernels -B build/$(1) -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF $(2) > /dev/null
	cmake --build build/$(1) --parallel $(shell getconf _NPROCESSORS_ONLN) -- --quiet
	$(3) build/$(1)/check_kernels $(CASES) $(SEED)
endef

sanitize:
	$(call check_kernels,address,-DSANITIZE=address$(comma)undefined)
	$(call check_kernels,thread,-DSANITIZE=thread)

# The operators' own tests on the CUDA kernels' source, built for the host with the sanitizers.
test-cuda-on-host: $(VENV)/.extra-test $(VENV)/.built
	$(BIN)/python -m tests.cuda.on_host -n auto $(ARGS)

test-aarch64:
	$(call check_kernels,aarch64,-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_EXE_LINKER_FLAGS=-static,qemu-aarch64)

# For CPUs that lack it, with SIMDe's model of the intrinsics.
test-avx512:
	$(call check_kernels,avx512,-DJAX_CANN_EMULATE_AVX512=ON)

lint: $(VENV)/.linters $(VENV)/.built
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CPP_SOURCES)

format: $(VENV)/.linters
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CPP_SOURCES)

clean:
	rm -rf $(VENV) build dist

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "jax-cann needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: $(NATIVE_SOURCES) | $(BIN)/python
	@echo "Building the kernels, which takes a minute or two."
	$(BIN)/pip install --quiet --config-settings build-dir=build/native --editable .
	touch $@

# An extra's packages alone, since `pip install .[extra]` would build the kernels again.
$(VENV)/.extra-%: pyproject.toml | $(BIN)/python
	$(if $(filter bench,$*),@echo "Installing the peers. On Linux PyTorch brings several GB of CUDA: to avoid that$(comma) stop now and install a CPU-only torch into $(VENV).")
	$(BIN)/python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]["$*"], sep="\n")' > $@.txt
	$(BIN)/pip install --quiet --requirement $@.txt
	touch $@

$(VENV)/.linters: Makefile | $(BIN)/python
	$(BIN)/pip install --quiet 'ruff==0.17.*' 'mypy==2.5.*' 'clang-format==23.*'
	touch $@

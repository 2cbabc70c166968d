# Each target sets up what it needs. PYTHON picks the interpreter, and ARGS is passed on.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE_SOURCES := CMakeLists.txt pyproject.toml $(shell find cpp -type f)
CPP_SOURCES := $(shell find cpp tests -name '*.h' -o -name '*.cc')

.PHONY: demo test bench lint format clean
.PRECIOUS: $(VENV)/.extra-%

demo: $(VENV)/.extra-demo $(VENV)/.built
	$(BIN)/jax-cann demo $(ARGS)

test: $(VENV)/.extra-test $(VENV)/.built
	$(BIN)/python -m pytest -n auto $(ARGS)

bench: $(VENV)/.extra-bench $(VENV)/.built
	$(BIN)/python -m benchmarks.run $(ARGS)

lint: $(VENV)/.linters $(VENV)/.built
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP_SOURCES)

format: $(VENV)/.linters
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CPP_SOURCES)

clean:
	rm -rf $(VENV) build

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "jax-cann needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: $(NATIVE_SOURCES) | $(BIN)/python
	@echo "Building the kernels, which takes a minute or two."
	$(BIN)/pip install --quiet --editable .
	touch $@

# An extra's packages alone, since `pip install .[extra]` would build the kernels again.
$(VENV)/.extra-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]["$*"], sep="\n")' > $@.txt
	$(BIN)/pip install --quiet --requirement $@.txt
	touch $@

$(VENV)/.linters: Makefile | $(BIN)/python
	$(BIN)/pip install --quiet 'ruff==0.17.*' 'mypy==2.5.*' 'clang-format==23.*'
	touch $@

PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -q --numprocesses auto --maxprocesses 8

.PHONY: demo test test-heavy test-adapters lint programs

demo: programs .venv/.base
	@$(BIN)/leakgym demo

test: programs .venv/.dev
	$(PYTEST) -m "not heavy"

# Docker, eBPF, real packages and a neural model.
test-heavy: programs .venv/.dev
	.ci/with-docker $(PYTEST) -m heavy --dist worksteal

test-adapters:
	.ci/with-docker .ci/adapters

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

programs:
	@.ci/need git:git bwrap:bubblewrap

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "leakgym needs Python 3.11 or later. Run, for example: make $(MAKECMDGOALS) PYTHON=python3.11" >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || .ci/need :python3-venv
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.base

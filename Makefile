PYTHON ?= python3
BIN := .venv/bin
INSTALL := PYTHONWARNINGS=ignore $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: run demo test lint benchmark screenshots

run: .venv/installed
	$(BIN)/trainboard serve $(ARGS)

demo: .venv/installed
	$(BIN)/trainboard demo $(ARGS)

test: .venv/installed-dev
	$(BIN)/python -m tests.support.chromium
	$(BIN)/python -m pytest --numprocesses 2 $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python scripts/migrations.py check

benchmark: .venv/installed
	$(BIN)/python -m benchmarks.upload_and_chart
	$(BIN)/python -m benchmarks.large_history
	$(BIN)/python -m benchmarks.formats_and_limits

screenshots: .venv/installed-dev
	$(BIN)/python -m scripts.screenshots

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/installed

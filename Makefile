PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install develop

demo: install
	$(BIN)/allskyz demo

test: develop
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(PYTEST_ARGS)

lint: develop
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed
develop: .venv/installed-dev

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv

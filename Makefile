PYTHON ?= python3
BIN := .venv/bin

.DEFAULT_GOAL := test
.PHONY: demo test test-full lint bench

# Each of these installs a program that the tests run, and adds it to TEST_NEEDS, FULL_NEEDS or BENCH_NEEDS.
include $(wildcard make/*.mk)

demo: .venv/.product
	@$(BIN)/abreast demo

test: .venv/.dev $(TEST_NEEDS)
	$(BIN)/pytest -q -n auto --dist worksteal

test-full: .venv/.dev $(TEST_NEEDS) $(FULL_NEEDS)
	$(BIN)/pytest -q -n auto --dist worksteal --full --timeout 3600

bench: .venv/.bench $(TEST_NEEDS) $(BENCH_NEEDS)
	@set -e; for benchmark in bench/[a-z]*.py; do PATH="$$PATH:$(CURDIR)/.tools/bubblewrap" $(BIN)/python $$benchmark; done

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.product

.venv/.bench: .venv/.dev
	$(BIN)/python -m pip install --quiet --editable '.[dev,bench]'
	@touch $@

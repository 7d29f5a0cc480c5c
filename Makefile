# Each target first creates .venv and installs the project into it.
# On an accelerator, add its extra: make demo EXTRAS=cuda
PYTHON ?= python3
EXTRAS ?=
BIN := .venv/bin
INSTALLED := .venv/installed$(if $(EXTRAS),-$(EXTRAS))
comma := ,

.PHONY: demo test lint install

demo: $(INSTALLED)
	$(BIN)/mmft demo --out runs/demo

test: $(INSTALLED)
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev$(if $(EXTRAS),$(comma)$(EXTRAS))]'
	touch $@

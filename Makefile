PYTHON ?= $(shell python3.15 -V >/dev/null 2>&1 && echo python3.15 || echo python3)
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test test-unit lint format bench soak soak-test package-test image-test llama-test constraints

demo: $(INSTALLED)
	$(BIN)/janitor demo $(ARGS)

test: $(INSTALLED)
	PYTHON=$(PYTHON) sh scripts/node.sh
	sh scripts/browser.sh
	sh scripts/postgres.sh
	sh scripts/runners.sh
	PATH="$(CURDIR)/.tools/node/bin:$$PATH" $(BIN)/pytest --numprocesses $$(($$(nproc) * 2)) --maxprocesses 8 --dist loadfile --no-loadscope-reorder $(ARGS)

test-unit: $(INSTALLED)
	$(BIN)/pytest -q tests/domain tests/text tests/handlers tests/workspace/detection $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(INSTALLED)
	PYTHON=$(PYTHON) sh scripts/node.sh
	$(if $(filter-out peers,$(firstword $(ARGS))),,sh scripts/peers.sh)
	$(if $(filter-out dashboard,$(firstword $(ARGS))),,sh scripts/browser.sh)
	$(BIN)/python -m benchmarks $(ARGS)

soak: $(INSTALLED)
	sh scripts/postgres.sh
	$(BIN)/python -m tests.soak $(ARGS)

soak-test: $(INSTALLED)
	sh scripts/postgres.sh
	$(BIN)/pytest tests/soak/test_soak.py

package-test: $(INSTALLED)
	$(BIN)/pytest tests/packaging/test_package.py

image-test: $(INSTALLED)
	BASE=$(BASE) sh scripts/image.sh
	$(BIN)/pytest tests/packaging/test_image.py $(ARGS)

llama-test: $(INSTALLED)
	sh scripts/llama.sh
	$(BIN)/pytest tests/llama/test_llama_server.py $(ARGS)

# Pins what is installed now.
constraints: $(INSTALLED)
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "Janitor needs Python 3.15 or newer: make PYTHON=python3.15")'
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

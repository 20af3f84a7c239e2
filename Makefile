PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
PEERS := .venv-peers/.installed
TRINO_HOME ?= $(CURDIR)/.venv/trino/opt/trino-server

.PHONY: install demo test test-trino lint bench lock

install: $(READY)

$(READY): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-deps --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

demo: $(READY)
	$(BIN)/threshold-monitor demo $(ARGS)

test: $(READY)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

$(CURDIR)/.venv/trino/opt/trino-server: | $(READY)
	micromamba create --yes --prefix $(CURDIR)/.venv/trino --channel conda-forge --no-deps trino-server=434

test-trino: $(READY) | $(TRINO_HOME)
	TRINO_HOME=$(TRINO_HOME) $(BIN)/pytest -m trino

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(PEERS): benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement benchmarks/peers.txt
	touch $@

bench: $(READY) $(PEERS)
	$(BIN)/python -m benchmarks.speed $(ARGS)

lock:
	uv pip compile pyproject.toml --quiet --group dev --extra trino --universal \
		--python-version 3.11 --no-header --no-annotate --output-file requirements.lock

PYTHON ?= python3.15
PEER_PYTHON ?= python3.11
BIN := .venv/bin
PRODUCT := .venv/.product
READY := .venv/.development
PEERS := .venv-peers/.installed .venv-seismometer/.installed
WAREHOUSES := .venv/warehouses
TRINO_HOME ?= $(CURDIR)/.venv/trino/opt/trino-server

.PHONY: install demo test test-trino test-spark test-snowflake lint bench lock

install: $(PRODUCT)

$(PRODUCT): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --only-binary :all: --constraint requirements.lock --editable .
	touch $@

# dcurves, a pure-Python test oracle, declares that it needs an older Python, but runs on this one.
$(READY): $(PRODUCT)
	$(BIN)/python -m pip install --quiet --no-deps --ignore-requires-python --requirement requirements.lock
	touch $@

demo: $(PRODUCT)
	$(BIN)/threshold-monitor demo $(ARGS)

test: $(READY)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

$(CURDIR)/.venv/trino/opt/trino-server: | $(READY)
	micromamba create --yes --prefix $(CURDIR)/.venv/trino --channel conda-forge --no-deps trino-server=434

test-trino: $(READY) | $(TRINO_HOME)
	TRINO_HOME=$(TRINO_HOME) $(BIN)/pytest -m trino

$(WAREHOUSES): pyproject.toml | $(READY)
	$(BIN)/python -m pip install --quiet --upgrade --target $@ --group warehouses
	touch $@

test-spark test-snowflake: test-%: $(READY) $(WAREHOUSES)
	PYTHONPATH=$(WAREHOUSES) $(BIN)/pytest -m $* tests/sources/engines

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers do not run on Python 3.15, and each pins libraries of its own.
.venv-%/.installed: benchmarks/%.txt
	$(PEER_PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement $<
	touch $@

bench: $(READY) $(PEERS)
	$(BIN)/python -m benchmarks.speed $(ARGS)

lock:
	uv pip compile pyproject.toml --quiet --upgrade --group dev --extra trino --universal \
		--python-version 3.15 --no-header --no-annotate --output-file requirements.lock

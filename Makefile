PYTHON ?= python3
BIN := .venv/bin

.PHONY: install client run test-tools test test-latest bench lint lint-python lint-web constraints

APP := tod_dagster/server/static/index.html
APP_SOURCES := $(shell find web -name node_modules -prune -o -type f ! -name openapi.json ! -name schema.d.ts -print)

install: .venv/installed $(APP)

web/node_modules/installed: web/package-lock.json
	cd web && npm ci --include=dev --no-audit --no-fund --silent
	touch $@

$(APP): web/node_modules/installed $(APP_SOURCES)
	cd web && npm run --silent build -- --logLevel warn

# The client is only types, so the app builds without it, and it can never be out of date.
client: install
	$(BIN)/python -m tod_dagster.server.openapi > web/src/api/openapi.json
	cd web && npm run --silent client

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable '.[dev]'
	$(BIN)/tod refresh
	touch $@

run: install
	$(BIN)/tod run nightly
	$(BIN)/tod preview workspace/out/customers.parquet
	$(BIN)/tod serve

# The Snowflake emulator needs an older connector than tod does.
.venv/fakesnow/installed: tests/emulators/requirements.txt | .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/fakesnow
	$(BIN)/uv pip install --quiet --python .venv/fakesnow/bin/python --compile-bytecode --requirement $<
	touch $@

# dbt and dg need other versions of two libraries than the rest does. Their tests put this folder before .venv's own.
.venv/dbt/installed: tests/orchestration/dbt-requirements.txt | .venv/installed
	rm -rf .venv/dbt
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target .venv/dbt --no-deps --compile-bytecode --requirement $<
	touch $@

test-tools: .venv/fakesnow/installed .venv/dbt/installed

test: install test-tools
	cd web && npm test --silent
	$(BIN)/pytest --numprocesses auto --dist worksteal --quiet

# The tests that meet Dagster, under its newest release in place of the pinned one. Its libraries can lag behind.
DAGSTER := dagster dagster-celery dagster-duckdb dagster-postgres dagster-webserver
test-latest: install
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/latest
	printf '%s\n' $(DAGSTER) > .venv/latest/unpinned.txt
	grep -v '^dagster' constraints.txt > .venv/latest/constraints.txt
	$(BIN)/uv pip install --quiet --python .venv/latest/bin/python --compile-bytecode --editable '.[dev]' \
		--override .venv/latest/unpinned.txt --constraint .venv/latest/constraints.txt
	.venv/latest/bin/dagster --version
	PYTHONWARNINGS='ignore:Found version mismatch' .venv/latest/bin/pytest --numprocesses auto --quiet tests/orchestration tests/formats tests/actions tests/server \
		--ignore tests/orchestration/test_dbt.py

.venv/peers/installed: benchmarks/requirements.txt | .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/peers
	$(BIN)/uv pip install --quiet --python .venv/peers/bin/python --compile-bytecode --requirement $<
	touch $@

bench: .venv/installed .venv/peers/installed
	$(BIN)/python -m benchmarks.race $(ARGS)

lint: lint-python lint-web

lint-python: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-web: client
	cd web && npm run --silent lint

constraints: install
	echo uv | $(BIN)/uv pip compile pyproject.toml - --all-extras --universal --python-version 3.11 --quiet \
		--no-header --no-annotate --output-file constraints.txt

PYTHON ?= python3
BIN := .venv/bin
INSTALLER ?= $(BIN)/pip
VIEW := build/view
RAY_TESTS := tests/tasks/test_remote.py

.PHONY: run test test-ray pytest lint bench

run: .venv/.base
	$(BIN)/tidegraph example build/example.csv
	$(BIN)/tidegraph run build/example.csv --graph bipartite

# mypy takes one core, while the other compiles the kernels once for both of pytest's processes.
test: .venv/.dev
	$(MAKE) --no-print-directory --jobs 2 --keep-going pytest lint

pytest: .venv/.dev
	@command -v chromium >/dev/null || echo "No chromium on PATH: the browser tests will be skipped."
	@ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || command -v initdb >/dev/null || echo "No PostgreSQL: its tests will be skipped."
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m tests.compile
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 2 --dist loadgroup --ignore $(RAY_TESTS)

# A cluster's processes take two minutes to start and stop, which would bring `test` over ten.
test-ray: .venv/.dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest $(RAY_TESTS)

# mypy and import-linter cannot follow the package mapping, so they read the source through links.
lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p $(VIEW)/tidegraph && find $(VIEW)/tidegraph -type l -delete
	for part in tidegraph/* flows tasks pipelines storage; do ln -s ../../../$$part $(VIEW)/tidegraph/; done
	cd $(VIEW) && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p tidegraph
	cd $(VIEW) && ../../$(BIN)/lint-imports ../../pyproject.toml

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(or $(DATA),$(error Name the folder of logs: make bench DATA=path)) $(ONLY)

.venv/.base: INSTALL := .
# The tests import a small share of the modules, so they compile those themselves.
.venv/.dev: INSTALL := ".[dev,ray]" --no-compile
.venv/.bench: INSTALL := ".[bench,ray]"
.venv/.base .venv/.dev .venv/.bench: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALLER) install --quiet --constraint constraints.txt --editable $(INSTALL)
	touch $@ .venv/.base

PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test lint docs docs-serve wheel oldest

demo: .venv/.core
	$(BIN)/rarefind demo $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -q -n auto --dist loadfile $(ARGS)

lint: .venv/.dev node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

# The pages link to each other by their paths in the repository, so the copy keeps that layout.
SITE_SOURCES := README.md CHANGELOG.md CONTRIBUTING.md LICENSE docs examples \
	tests/project/saved_format_2.json
docs: .venv/.dev
	rm -rf build/pages
	mkdir -p build/pages
	tar -cf - $(SITE_SOURCES) | tar -xf - -C build/pages
	$(BIN)/zensical build --clean --strict

docs-serve: docs
	$(BIN)/python -m http.server --bind 127.0.0.1 --directory build/site 8000

# Build the wheel, and run it in an environment of its own outside the checkout.
wheel: .venv/.dev
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; \
	$(BIN)/python -m build --quiet --wheel --outdir "$$away"; \
	$(BIN)/uv venv --quiet --python $(BIN)/python "$$away/env"; \
	$(BIN)/uv pip install --quiet --python "$$away/env" "$$away"/*.whl; \
	cd "$$away"; env/bin/python "$(CURDIR)/tests/installed.py"

# Run a quick part of the tests on the lowest version of each dependency. Their own
# dependencies are the newest, and warn about them.
QUICK := tests/kinds/test_contract.py tests/sources/test_one_path.py \
	tests/project/test_migration.py tests/web/test_server.py
oldest: .venv/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/oldest
	$(BIN)/uv pip install --quiet --python .venv/oldest --resolution lowest-direct --editable ".[video,dev]"
	NUMBA_CACHE_DIR=$(CURDIR)/.venv/oldest/numba .venv/oldest/bin/pytest -q -n auto --dist loadfile \
		-W ignore::DeprecationWarning $(or $(ARGS),$(QUICK))

node_modules/.installed: package.json
	npm install --no-package-lock --no-audit --no-fund
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python .venv --editable ".[video,pretrained,cluster,databases,heif,arff,bench,docs,dev]"
	touch $@ .venv/.core

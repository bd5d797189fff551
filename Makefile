# Needs only Python 3.14 and make. uv is installed into .tools, and installs the rest.
PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --locked --compile-bytecode
ALL := $(RUN) --all-extras
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test test-oldest test-3.15 bench bench-all image-check manifests-check

demo: $(UV)
	$(RUN) --no-dev truerate demo

test: $(UV)
	$(ALL) ruff check .
	$(ALL) ruff format --check .
	$(ALL) mypy
	$(ALL) lint-imports --no-cache > /dev/null
	$(ALL) pytest -n 4 --dist loadgroup $(PYTEST)

# CatBoost has no build for Python 3.15.
test-3.15: $(UV)
	UV_PROJECT_ENVIRONMENT=build/venv-3.15 $(ALL) --no-extra catboost --python 3.15 \
		pytest -n 4 --dist loadgroup -k "not catboost" --ignore tests/importing/test_catboost.py \
		$(PYTEST)

# Old libraries warn about each other, so warnings don't fail this run.
test-oldest: $(UV)
	$(UV) venv --clear build/venv-oldest
	$(UV) pip install --python build/venv-oldest --compile-bytecode --resolution lowest-direct \
		--editable . --all-extras --requirements pyproject.toml --group dev
	build/venv-oldest/bin/pytest -n 4 --dist loadgroup -W ignore $(PYTEST)

# The peers' bytecode is compiled too, so that their start-up is timed fairly.
BENCH := build/venv-bench/bin/python -m benchmarks

build/venv-bench: $(UV) uv.lock benchmarks/peers.txt
	UV_PROJECT_ENVIRONMENT=$@ $(UV) sync --locked --all-extras --compile-bytecode
	$(UV) pip install --python $@ --compile-bytecode --requirements benchmarks/peers.txt
	touch $@

bench: build/venv-bench
	build/venv-bench/bin/python -m compileall -q job
	$(BENCH).engine
	$(BENCH).large_trees
	$(BENCH).nights
	$(BENCH).pipelines

# DATA is a folder of Parquet files, each with an id and a label. Its events/ has the real events.
bench-all: bench
	$(BENCH).sweep $(DATA)
	$(BENCH).monitoring
	$(BENCH).report
	$(BENCH).lakes
	$(BENCH).warehouses
	$(BENCH).alerts
	$(BENCH).estimates $(wildcard $(DATA)/events)
	$(BENCH).horizons
	$(BENCH).challengers
	$(if $(DATA),$(BENCH).training $(DATA))

image-check:
	deploy/check-image.sh

manifests-check: $(UV)
	$(ALL) pytest --no-skips tests/test_manifests.py

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check 'uv>=0.14'

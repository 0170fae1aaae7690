PYTHON ?= python3
BIN := .venv/bin
# Tests start Python hundreds of times, and each start would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint format docs bench test-core check-floors check-install check-mutations clean

demo: .venv/core-installed
	$(BIN)/demur demo

# Each worker has a core to itself, so numerical libraries get one thread each.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal --durations 15

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev-installed
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# Afresh each time, since Sphinx cannot tell when the code behind the reference has changed.
docs: .venv/dev-installed
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --doctree-dir build/doctrees docs build/site
	@echo "Open build/site/index.html"

# demur is installed as a user would have it, and the peers apart from it. WORKS picks some rows.
bench: build/bench/peers/installed
	$(PYTHON) -m venv build/bench/demur
	build/bench/demur/bin/python -m pip install --quiet '.[serve]'
	build/bench/demur/bin/python -m benchmarks.speed $(WORKS) --peers build/bench/peers/bin/python

build/bench/peers/installed: benchmarks/speed/peers.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement $<
	$(@D)/bin/python -m pip install --quiet --no-deps mcgrad==0.1.5
	touch $@

# What needs no torch, Spark, browser or peer, on the Python in PYTHON. TESTS picks some files.
test-core check-floors:
	$(PYTHON) -m venv --clear build/$@
	build/$@/bin/python -m pip install --quiet 'pip>=25.1'
	build/$@/bin/python -m pip install --quiet --editable '.[serve,sklearn]' --group test $(PINS)
	OMP_NUM_THREADS=1 build/$@/bin/pytest -n auto --dist worksteal $(TESTS)

# The same on the lowest declared versions, which have wheels for Python 3.11 and 3.12 only.
check-floors: PINS = --constraint build/floors.txt
check-floors: build/floors.txt

build/floors.txt: pyproject.toml checks/floors.py
	mkdir -p build
	$(PYTHON) -m checks.floors > $@ || (rm $@; false)

check-install: .venv/dev-installed
	$(BIN)/python -m checks.install $(EXTRAS)

check-mutations: .venv/dev-installed
	OMP_NUM_THREADS=1 $(BIN)/python -m checks.mutations

clean:
	rm -rf .venv build dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# Dependency groups need pip 25.1. Compiling all these packages would take longer than fetching them.
.venv/dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[serve,sklearn,spark,torch]' --group dev
	touch $@

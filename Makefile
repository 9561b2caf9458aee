# Each target makes the virtual environment that it needs. All it takes is Python 3.11 or later.
PYTHON ?= python3
SEEDS ?= 0 5000

.PHONY: test demo lint fuzz sweep bench clean
.DELETE_ON_ERROR:

test: .venv/has-test
	.venv/bin/python -m pytest -n auto --maxprocesses 8

demo: .venv/has-engine
	.venv/bin/python examples/tour.py

# The type checker follows imports into the optional dependencies, which come with the tests.
lint: .venv/has-lint .venv/has-test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

fuzz: .venv/has-test
	.venv/bin/python -m tests.fuzz $(SEEDS)

sweep: .venv/has-test
	.venv/bin/python -m scripts.sweep_float32 $(FUNCTIONS)

# The engines that the benchmarks race against are large, so they get an environment of their own.
bench: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks

clean:
	rm -rf .venv .venv-bench build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache

.venv/pyvenv.cfg .venv-bench/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)

.venv/has-engine: pyproject.toml | .venv/pyvenv.cfg
	.venv/bin/python -m pip install --quiet --editable .
	touch $@

.venv/has-test .venv/has-lint: .venv/has-%: pyproject.toml | .venv/pyvenv.cfg
	.venv/bin/python -m pip install --quiet --editable '.[$*]'
	touch $@

.venv-bench/ready: pyproject.toml benchmarks/requirements.txt | .venv-bench/pyvenv.cfg
	.venv-bench/bin/python -m pip install --quiet --editable . --requirement benchmarks/requirements.txt
	touch $@

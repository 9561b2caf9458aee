# Each target makes the virtual environment that it needs. All it takes is Python 3.11 or later.
PYTHON ?= python3
FUZZ ?= --statements 100000
PYTHONS ?= python3.11 python3.12 python3.13 python3.14
WITH ?= .venv/bin/python
PARALLEL = -n auto --maxprocesses 8
VERSION_TESTS = $(patsubst %,tests/%.py,compiler/test_operators compiler/test_casts compiler/test_generated_code \
	compiler/test_cuda_ptx api/test_bfloat16 api/test_errors api/test_array_api api/test_numpy_protocols \
	numpy/test_numpy_namespace numpy/test_numpy_arrays libraries/test_libraries runtime/test_cuda_exchange \
	runtime/test_cuda_runtime runtime/test_cuda_watchdog test_stored_formats inspection/test_explain)

.PHONY: test demo lint fuzz soak sweep sample versions oldest reference wheel bench gpu-check clean
.DELETE_ON_ERROR:

test: .venv/has-test
	.venv/bin/python -m pytest $(PARALLEL)

demo: .venv/has-engine
	.venv/bin/python examples/tour.py

# The type checker comes with the tests, as do the optional dependencies that it follows imports into.
lint: .venv/has-lint .venv/has-test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

fuzz: .venv/has-test
	.venv/bin/python -m tests.fuzz $(FUZZ)

soak: .venv/has-test
	LAZYEXPR_TEST_SOAK=1 .venv/bin/python -m pytest -s tests/engine/test_scale.py tests/engine/test_leaks.py

sweep: .venv/has-test
	.venv/bin/python -m scripts.sweep_float32 $(FUNCTIONS)

sample: .venv/has-test
	.venv/bin/python -m scripts.sample_errors $(FUNCTIONS)

reference: .venv/has-test
	.venv/bin/python -m scripts.write_reference

# Builds dist/*.whl, and checks that it holds every file of the package.
wheel: | .venv/pyvenv.cfg
	rm -rf build dist
	.venv/bin/python -m pip wheel --quiet --no-deps --wheel-dir dist .
	.venv/bin/python -m zipfile --extract dist/*.whl build/unpacked
	diff --recursive --exclude __pycache__ lazyexpr build/unpacked/lazyexpr
	diff --recursive --exclude __pycache__ lx_gpu_check build/unpacked/lx_gpu_check

# Every dependency at its lower bound, on the tests that lean most on NumPy, LLVM and the extras.
oldest: .venv-oldest/ready
	.venv-oldest/bin/python -m pytest $(PARALLEL) $(VERSION_TESTS)

# The whole suite at the lower bounds, and then with the newest dependencies on each Python.
versions: .venv-oldest/ready
	.venv-oldest/bin/python -m pytest $(PARALLEL)
	set -e; for python in $(PYTHONS); do \
		$$python -m venv --clear .venv-newest; \
		.venv-newest/bin/python -m pip install --quiet --editable '.[test]'; \
		.venv-newest/bin/python -m pytest $(PARALLEL); \
	done

# The engines that the benchmarks race against are large, so they get an environment of their own.
bench: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks

# WITH names an interpreter that has the dependencies already, and perhaps the peers. Nothing is then installed.
gpu-check: $(if $(filter .venv/%,$(WITH)),.venv/has-cuda)
	$(WITH) -m lx_gpu_check $(CHECK)

clean:
	rm -rf .venv .venv-* build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache

.venv/pyvenv.cfg .venv-bench/pyvenv.cfg .venv-oldest/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)

.venv/has-engine: pyproject.toml | .venv/pyvenv.cfg
	.venv/bin/python -m pip install --quiet --editable .
	touch $@

.venv/has-test .venv/has-lint .venv/has-cuda: .venv/has-%: pyproject.toml | .venv/pyvenv.cfg
	.venv/bin/python -m pip install --quiet --editable '.[$*]'
	touch $@

.venv-bench/ready: pyproject.toml benchmarks/requirements.txt | .venv-bench/pyvenv.cfg
	.venv-bench/bin/python -m pip install --quiet --editable . --requirement benchmarks/requirements.txt
	touch $@

.venv-oldest/ready: pyproject.toml | .venv-oldest/pyvenv.cfg
	.venv-oldest/bin/python scripts/lower_bounds.py > $(@D)/constraints.txt
	.venv-oldest/bin/python -m pip install --quiet --no-compile --constraint $(@D)/constraints.txt --editable '.[test]'
	touch $@

include scripts/emulation.mk

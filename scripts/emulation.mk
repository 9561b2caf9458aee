# `make windows` and `make arm`: the behaviour tests under Wine and under QEMU, from x86-64 Linux.
# Each keeps another system's Python, from conda-forge, and its wheels in a folder of its own.

# Tests that reach every layer in a few minutes. TESTS replaces them, and SELECT narrows them as -k does.
ARM_TESTS = system test_hard_cases.py test_storage.py test_stored_formats.py compiler/test_casts.py \
	$(foreach dtype,uint8 int32 float32,compiler/test_operators.py::test_exact_operators_match_numpy_to_the_bit[$(dtype)]) \
	compiler/test_operators.py::test_maths_functions_promote_as_numpy_does_and_agree_with_it[float64] \
	$(foreach seed,0 1 2 3,runtime/test_builds.py::test_random_formulas_that_round_and_meet_nans[$(seed)]) \
	runtime/test_builds.py::test_a_hot_kernel_is_tuned_once_and_nobody_waits \
	runtime/test_interrupts.py::test_a_signal_stops_any_kernel_and_leaves_no_thread_at_work[3-SIGINT] \
	runtime/test_interrupts.py::test_tasks_too_long_to_wait_for_give_the_same_bits \
	runtime/test_caches.py::test_a_damaged_or_shared_entry_is_made_again \
	engine/test_maps.py api/test_products.py::test_products_sit_anywhere_in_an_expression \
	transforms/test_traced_numbers.py transforms/test_gradient_programs.py::test_random_program[0] \
	numpy/test_numpy_arrays.py::test_shared_memory_can_be_closed
# Wine compiles a kernel ten times as quickly as QEMU, so it runs more.
WINDOWS_TESTS = $(filter-out numpy/% runtime/test_caches.py%,$(ARM_TESTS)) runtime/test_caches.py \
	runtime/test_interrupts.py::test_a_signal_at_any_call_changes_no_other_tensor[SIGINT-update_with_readers] \
	runtime/test_interrupts.py::test_every_held_signal_is_delivered_even_if_an_earlier_handler_raises \
	runtime/test_process.py::test_children_start_during_use_and_after_it \
	runtime/test_process.py::test_exit_with_work_pending_and_a_daemon_thread_at_work[batches] \
	engine/test_writes.py api/test_array_api.py api/test_errors.py api/test_numpy_protocols.py \
	numpy/test_numpy_arrays.py transforms/test_fuse.py test_random.py
pytest = -m pytest -p no:cacheprovider -p no:hypothesispytest -k 'not cuda $(if $(SELECT),and ($(SELECT)))' \
	$(or $(TESTS),$(1:%='tests/%'))

EMULATED_PACKAGES = pytest hypothesis mpmath ml_dtypes scipy pandas
# Python 3.12 and later ask WMI about the machine, and crash in Wine's.
EMULATED_PYTHON = 3.11

WINDOWS = $(CURDIR)/.venv-windows
# Wine's own C runtime lacks functions that NumPy calls. The others would offer to download .NET and a browser.
WINE = WINEPREFIX='$(WINDOWS)/wine' WINEDEBUG=-all WINEDLLOVERRIDES='ucrtbase=n,b;mscoree,mshtml=' wine

.PHONY: windows arm has-wine has-qemu

# Through a pipe, since Python cannot start under Wine if its output is a file.
windows: SHELL = bash
windows: .venv-windows/ready | has-wine
	set -o pipefail; LAZYEXPR_NUM_THREADS=3 $(WINE) .venv-windows/python/python.exe \
		$(call pytest,$(WINDOWS_TESTS)) < /dev/null 2>&1 | cat

arm: .venv-arm/ready | has-qemu
	LAZYEXPR_NUM_THREADS=3 .venv-arm/python/bin/emulated $(call pytest,$(ARM_TESTS))

# $(call debian,program,packages)
debian = command -v $(1) > /dev/null || \
	$(if $(filter 0,$(shell id -u)),,sudo) sh -c 'apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $(2)'

has-wine:
	$(call debian,wine,wine wine64)

has-qemu:
	$(call debian,qemu-aarch64,qemu-user)

# $(call conda,platform,packages)
define conda
	@command -v micromamba > /dev/null || { echo 'This target needs micromamba on the PATH.'; exit 1; }
	rm -rf $(@D)
	micromamba create --yes --quiet --root-prefix '$(abspath $(@D))/downloads' --prefix '$(abspath $(@D))/python' \
		--platform $(1) --override-channels --channel conda-forge python=$(EMULATED_PYTHON) $(2)
endef

list_dependencies = import tomllib; \
	print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")

# It is rewritten only if it would differ, so that other changes to pyproject.toml install nothing.
.venv-windows/requirements.txt .venv-arm/requirements.txt: %/requirements.txt: pyproject.toml %/has-python
	@wanted=$$($(PYTHON) -c '$(list_dependencies)' && printf '%s\n' $(EMULATED_PACKAGES)) && \
		{ echo "$$wanted" | cmp -s - $@ || echo "$$wanted" > $@; }

# $(call wheels,folder,platforms,packages): the project's dependencies, and a path to the project itself.
define wheels
	.venv/bin/python -m pip install --quiet --upgrade --target $(@D)/$(1) --only-binary :all: $(2:%=--platform %) \
		--python-version $(EMULATED_PYTHON) --requirement $(@D)/requirements.txt $(3)
	realpath --relative-to $(@D)/$(1) . > $(@D)/$(1)/lazyexpr.pth
endef

.venv-windows/has-python: | has-wine
	$(call conda,win-64)
	rm -r $(@D)/python/lib  # pip, in the layout of Linux, which Windows could not tell from Lib
	$(WINE) winecfg -v win10
	touch $@

# pip reads markers as Linux would, and so misses what pytest and pandas need on Windows.
.venv-windows/ready: .venv-windows/has-python .venv-windows/requirements.txt | .venv/pyvenv.cfg
	$(call wheels,python/Lib/site-packages,win_amd64,colorama tzdata)
	touch $@

# The script passes for the interpreter, so that a test can start another without the kernel's help.
.venv-arm/has-python:
	$(call conda,linux-aarch64,libstdcxx sysroot_linux-aarch64=2.28)
	printf '%s\n' '#!/bin/sh' 'top=$$(dirname "$$0")/..' \
		'exec qemu-aarch64 -cpu neoverse-n1 -L "$$top/aarch64-conda-linux-gnu/sysroot" -0 "$$0" "$$top/bin/python" "$$@"' \
		> $(@D)/python/bin/emulated
	chmod +x $(@D)/python/bin/emulated
	touch $@

.venv-arm/ready: .venv-arm/has-python .venv-arm/requirements.txt | .venv/pyvenv.cfg
	$(call wheels,python/lib/python$(EMULATED_PYTHON)/site-packages,manylinux_2_28_aarch64 manylinux_2_27_aarch64 manylinux2014_aarch64)
	touch $@

"""All that depends on the operating system.

posix, windows   the same names for each, of which this package offers the host's
windows_access   who may write a file there
linux            what the others lack: a list of memory maps, and a say in where threads run
cgroups          a container's limits on CPU and memory

Generated code is written alike for every system. It calls five functions, `system_lock`, `system_unlock`,
`system_wait`, `system_wake_all` and `system_yield`, which the JIT finds in `symbols()`.
"""

import sys

if sys.platform == "win32":
    from lazyexpr.system import windows as _host
else:
    from lazyexpr.system import posix as _host

# The machine, as far as this process may use it.
cpu_count = _host.cpu_count
memory_bytes = _host.memory_bytes

# Generated code and its threads.
symbols = _host.symbols
zeroed_memory = _host.zeroed_memory
prepare_waiting = _host.prepare_waiting
start_thread = _host.start_thread
at_fork = _host.at_fork

# Signals, below Python's own record of them.
CATCHABLE_SIGNALS = _host.CATCHABLE_SIGNALS
signal_action = _host.signal_action
restore_signal_action = _host.restore_signal_action

# Files.
cache_home = _host.cache_home
is_private = _host.is_private
file_status = _host.file_status
changed_at = _host.changed_at
make_private = _host.make_private
make_alike = _host.make_alike
sync_file = _host.sync_file
sync_map = _host.sync_map

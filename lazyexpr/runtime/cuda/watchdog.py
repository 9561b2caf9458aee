"""A GPU that drives a display ends any kernel that runs for seconds, and with it the process's use of CUDA.

There a long launch goes as several, each for a range of its tasks. No result depends on the ranges.
"""

from lazyexpr.compiler.codegen.cuda.routines import Routine
from lazyexpr.compiler.plan.steps import Launch
from lazyexpr.runtime.cuda.driver import WATCHDOG_ADVICE, CudaError, Device

# In the units of Operator.cost. The slowest are float64 operations, of which a multiprocessor may do two
# in a cycle, and scattered accesses, which may take five nanoseconds each: a third of a second in all.
_WORK_FOR_A_MULTIPROCESSOR = 1 << 26
_HOPELESS_FOR_A_THREAD = 1 << 30  # two seconds at four cycles each, which is the least


def ranges(launch: Launch, gpu: Device) -> list[range]:
    tasks, kernel = range(launch.tasks), launch.kernel
    if not gpu.has_watchdog:
        return [tasks]
    assert kernel.block is not None
    task_work = max(launch.work // launch.tasks, 1)
    if task_work > _HOPELESS_FOR_A_THREAD * kernel.block.threads:
        raise CudaError(
            f"this work must run in order ({launch.account.schedule}), and is too long for {gpu.name}: "
            f"{WATCHDOG_ADVICE}, or the CPU"
        )
    step = max(_WORK_FOR_A_MULTIPROCESSOR // task_work, 1) * gpu.multiprocessors
    if isinstance(kernel, Routine) and kernel.most_watched_tasks:
        step = min(step, kernel.most_watched_tasks)
    return [tasks[first : first + step] for first in tasks[::step]]

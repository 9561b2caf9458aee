"""Modules, functions and launches."""

import ctypes
import itertools

from tests.standin import tools
from tests.standin.driver.contexts import OPT_IN_SHARED_LIMIT, STATIC_SHARED_LIMIT
from tests.standin.driver.state import attribute, enum_name, put, words
from tests.standin.errors import DriverError, PtxError
from tests.standin.parser import most_threads
from tests.standin.scheduler import Launch, LoadedModule

_PARAMETER_LIMIT = 4096  # before PTX 8.1
_BUFFER_POINTER, _BUFFER_SIZE = 1, 2


class Function:
    def __init__(self, module, program):
        self.module, self.program = module, program
        self.dynamic_shared_limit = STATIC_SHARED_LIMIT - program.static_shared
        self.offsets, self.parameter_bytes = [], 0
        for parameter in program.kernel.parameters:
            self.offsets.append(-(-self.parameter_bytes // parameter.align) * parameter.align)
            self.parameter_bytes = self.offsets[-1] + parameter.size
        if self.parameter_bytes > _PARAMETER_LIMIT or self.dynamic_shared_limit < 0:
            raise PtxError(
                f"{program.kernel.name} has {self.parameter_bytes} bytes of parameters and "
                f"{program.static_shared} of shared memory; the limits are "
                f"{_PARAMETER_LIMIT} and {STATIC_SHARED_LIMIT}"
            )


class Module(LoadedModule):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.functions = {name: Function(self, program) for name, program in self.programs.items()}


def cuModuleLoadData(driver, out, image):
    ptx = ctypes.string_at(image).decode(errors="replace")
    put(out, driver.handle(Module(ptx, driver.memory, driver.current().ordinal, driver.arch)))


def cuModuleLoadDataEx(driver, out, image, count, options, values):
    names = [
        enum_name("CUjit_option", ctypes.c_int.from_address(options + 4 * k).value) for k in range(count)
    ]
    given = dict(zip(names, words(values, count), strict=True))
    try:
        cuModuleLoadData(driver, out, image)
    except PtxError as error:
        if room := given.get("CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES", 0) % 2**32:
            put(given["CU_JIT_ERROR_LOG_BUFFER"], str(error).encode()[: room - 1], ctypes.c_char * room)
        raise


def cuModuleUnload(driver, module):
    driver.current()
    module = driver.find(module, Module)
    driver.drain(driver.device(module.device))
    for thing in (module, *module.functions.values()):
        driver.forget(thing)
    for region in module.globals.values():
        region.free()


def cuModuleGetFunction(driver, out, module, name):
    driver.current()
    functions, name = driver.find(module, Module).functions, ctypes.string_at(name).decode()
    if name not in functions:
        raise DriverError("NOT_FOUND", f"no kernel {name} among {list(functions)}")
    put(out, driver.handle(functions[name]))


def cuFuncGetAttribute(driver, out, which, function):
    function = driver.find(function, Function)
    known = {
        "MAX_THREADS_PER_BLOCK": lambda: most_threads(function.program.kernel),
        "SHARED_SIZE_BYTES": lambda: function.program.static_shared,
        "LOCAL_SIZE_BYTES": lambda: function.program.local,
        "MAX_DYNAMIC_SHARED_SIZE_BYTES": lambda: function.dynamic_shared_limit,
        "NUM_REGS": lambda: tools.assemble(function.module.ptx, f"sm_{driver.arch}").registers,
    }
    put(out, attribute("CUfunction_attribute", which, known)(), ctypes.c_int)


def cuFuncSetAttribute(driver, function, which, value):
    function = driver.find(function, Function)
    field = attribute(
        "CUfunction_attribute", which, {"MAX_DYNAMIC_SHARED_SIZE_BYTES": "dynamic_shared_limit"}
    )
    if value + function.program.static_shared > OPT_IN_SHARED_LIMIT.get(driver.arch, STATIC_SHARED_LIMIT):
        raise DriverError("INVALID_VALUE", f"sm_{driver.arch} lacks {value} bytes of dynamic shared memory")
    setattr(function, field, value)


def _arguments(function, pointers, extra):
    """The bytes of each parameter, copied now, as the caller may reuse its buffers."""
    sizes = [parameter.size for parameter in function.program.kernel.parameters]
    if (pointers and extra) or (sizes and not pointers and not extra):
        raise DriverError("INVALID_VALUE", "parameters come in kernelParams or in extra, and not both")
    if not extra:
        return list(map(ctypes.string_at, words(pointers, len(sizes)), sizes))
    keys = itertools.takewhile(lambda address: words(address, 1)[0], itertools.count(extra, 16))
    given = dict(words(address, 2) for address in keys)
    if given.keys() != {_BUFFER_POINTER, _BUFFER_SIZE}:
        raise DriverError("INVALID_VALUE", "extra must give a buffer and its size")
    if (size := words(given[_BUFFER_SIZE], 1)[0]) != function.parameter_bytes:
        name = function.program.kernel.name
        raise DriverError("INVALID_VALUE", f"{name} takes {function.parameter_bytes} bytes, not {size}")
    return list(map(ctypes.string_at, (given[_BUFFER_POINTER] + at for at in function.offsets), sizes))


def cuLaunchKernel(driver, function, gx, gy, gz, bx, by, bz, shared, stream, pointers, extra):
    device, stream, function = driver.current(), driver.stream(stream), driver.find(function, Function)
    module, program = function.module, function.program
    if stream.device is not device or module.device != device.ordinal:
        owners = f"device {module.device}, stream of device {stream.device.ordinal}"
        raise DriverError("INVALID_HANDLE", f"function of {owners}, but device {device.ordinal} is current")
    if shared > function.dynamic_shared_limit:
        limit = function.dynamic_shared_limit
        raise DriverError("INVALID_VALUE", f"{shared} bytes of dynamic shared memory; the limit is {limit}")
    arguments = _arguments(function, pointers, extra)
    launch = Launch(
        module, program, (gx, gy, gz), (bx, by, bz), shared, arguments, driver.memory, device.reachable
    )
    driver.launches.append(launch)
    driver.enqueue(stream, lambda: launch.run(driver.schedule, driver.random))

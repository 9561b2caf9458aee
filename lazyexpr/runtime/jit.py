"""LLVM IR to machine code. Every call into llvmlite is here, because its API moves between releases."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

from lazyexpr import locks, system
from lazyexpr.runtime import interrupts

_P = ParamSpec("_P")
_T = TypeVar("_T")

# The code is vectorised already, so a few clean-up passes do as well as a full pipeline.
# On a CPU, instcombine and a higher level cost a fifth of the compile time and made no kernel quicker.
_PASSES = ("sroa", "simplify_cfg", "loop_rotate")
_GPU_PASSES = ("sroa", "instruction_combine", "simplify_cfg", "loop_rotate")
_QUICK, _OPTIMISATION, _GPU_OPTIMISATION = 0, 1, 2  # a quick build has no passes at all


class Machine(NamedTuple):
    """What to compile for. Virtual machines may report a name that contradicts their features."""

    triple: str
    cpu: str
    features: str

    @property
    def is_gpu(self) -> bool:
        return self.triple.startswith("nvptx")


# What to close at the next chance. A library can die on any thread at any moment, even during a fork.
_retired: list[Any] = []


def _exclusive(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """For every use of llvmlite, which Ctrl-C could leave with its lock held or an object owned twice."""

    @functools.wraps(function)
    def wrapper(*arguments: _P.args, **options: _P.kwargs) -> _T:
        with locks.compiler, interrupts.Deferred():
            while _retired:
                _retired.pop().close()
            return function(*arguments, **options)

    return wrapper


@functools.cache
def _llvm() -> Any:
    import llvmlite.binding as llvm  # loading LLVM takes longer than importing all the rest

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for name, function in system.symbols().items():
        llvm.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
    return llvm


@functools.cache
@_exclusive
def host() -> Machine:
    llvm = _llvm()
    features = llvm.get_host_cpu_features().flatten()
    return Machine(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


@functools.cache
@_exclusive
def version() -> str:
    """All besides the source and the machine that decides what code comes out."""
    import llvmlite

    settings = _PASSES, _GPU_PASSES, _OPTIMISATION, _GPU_OPTIMISATION
    return f"llvmlite {llvmlite.__version__}, LLVM {_llvm().llvm_version_info}, {settings}"


def _target_machine(machine: Machine, is_quick: bool = False) -> Any:
    target = _llvm().Target.from_triple(machine.triple)
    level = _QUICK if is_quick else _GPU_OPTIMISATION if machine.is_gpu else _OPTIMISATION
    # The JIT's default, large code model: its loader may put code and constants far apart.
    return target.create_target_machine(machine.cpu, machine.features, opt=level, jit=True)


_shared_target_machine = functools.cache(_target_machine)


def _parsed(source: str, target: Any) -> Any:
    module = _llvm().parse_assembly(source, _llvm().create_context())
    # The triple sets the calling convention. On Windows the target's also asks for ELF, which MCJIT loads.
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    return module


def _optimised(source: str, machine: Machine) -> Any:
    llvm, target = _llvm(), _shared_target_machine(machine)
    module = _parsed(source, target)
    passes = llvm.create_new_module_pass_manager()  # running one twice aborts the process
    for name in _GPU_PASSES if machine.is_gpu else _PASSES:
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))
    llvm.ffi.lib.LLVMPY_DisposeNewModulePassManger(passes)  # close() frees nothing
    passes.detach()
    return module


@_exclusive
def assembly(source: str, machine: Machine) -> str:
    return str(_shared_target_machine(machine).emit_assembly(_optimised(source, machine)))


@_exclusive
def object_code(source: str, is_quick: bool = False) -> bytes:
    """Compile for this machine."""
    if not is_quick:
        return bytes(_shared_target_machine(host()).emit_object(_optimised(source, host())))
    target = _shared_target_machine(host(), is_quick)
    return bytes(target.emit_object(_parsed(source, target)))


@_exclusive
def emitter(source: str) -> Callable[[], bytes]:
    """`object_code`, with its long last step left to one call on another thread.

    That step has a context and a target machine to itself, so it goes round llvmlite's lock, and other
    kernels can be compiled meanwhile.
    """
    unlocked, owned = _unlocked(), [_target_machine(host()), _optimised(source, host())]

    def emit() -> bytes:
        with locks.tuner:
            message = ctypes.c_char_p()
            buffer = unlocked.LLVMPY_TargetMachineEmitToMemory(*owned, 1, ctypes.byref(message))
        while owned:
            _retired.append(owned.pop())
        if not buffer:
            raise RuntimeError(message.value)
        buffer = ctypes.c_void_p(buffer)
        code = ctypes.string_at(unlocked.LLVMPY_GetBufferStart(buffer), unlocked.LLVMPY_GetBufferSize(buffer))
        unlocked.LLVMPY_DisposeMemoryBuffer(buffer)
        return code

    return emit


@functools.cache
def _unlocked() -> ctypes.CDLL:
    library = ctypes.CDLL(_llvm().ffi.lib._name)
    library.LLVMPY_TargetMachineEmitToMemory.restype = library.LLVMPY_GetBufferStart.restype = ctypes.c_void_p
    library.LLVMPY_GetBufferSize.restype = ctypes.c_size_t
    return library


class Library:
    """Object code loaded into this process. Its addresses are valid only while it lives."""

    _engine: Any = None

    @_exclusive
    def __init__(self, code: bytes) -> None:
        llvm = _llvm()
        # An engine each, since a shared one never gives back the memory of discarded code.
        with llvm.parse_assembly("") as empty:
            self._engine = llvm.create_mcjit_compiler(empty, _target_machine(host(), is_quick=True))
            self._engine.remove_module(empty)  # compiling even that takes longer than all the rest
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def __del__(self, retire: Any = _retired.append) -> None:  # bound early, to outlast the module at exit
        if self._engine:
            retire(self._engine)

    @_exclusive
    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))

    def function(self, name: str, result: Any, *parameters: Any) -> Any:
        """A ctypes function, which releases the GIL while it runs and keeps this library alive."""
        function: Any = ctypes.CFUNCTYPE(result, *parameters)(self.address(name))
        function.argtypes = parameters or None
        function.library = self
        return function

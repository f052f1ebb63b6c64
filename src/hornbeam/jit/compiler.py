"""From a kernel's Python source to an object file.

Numba types each function and lowers it to LLVM IR. Left to itself it would also optimise every helper
and emit machine code for it, and then again inside each caller. Here the IR is linked first and optimised
once a kernel, which is most of why the first run is short.
"""

import contextlib
import gc
from collections.abc import Callable
from functools import cache
from itertools import zip_longest
from numbers import Integral
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import compiler, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.ir import Assign, Const, Expr, FreeVar, Global, SetItem
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin

from hornbeam.jit import lowering
from hornbeam.jit.sources import describe, references
from hornbeam.jit.struct import FAILED, Struct


@register_pass(mutates_CFG=False, analysis_only=False)
class _FoldGlobals(FunctionPass):
    """Writes global numbers into the code. A variable set to one can then change without being renamed (SSA)."""

    _name = "hornbeam_fold_globals"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(Assign):
                value = statement.value
                if isinstance(value, Global | FreeVar) and isinstance(value.value, int | float):
                    statement.value = Const(value.value, value.loc)
        return True


@register_pass(mutates_CFG=False, analysis_only=True)
class _RefuseNegativeIndices(FunctionPass):
    """In a kernel `a[-1]` would be the memory before the array, so it is refused wherever it is constant."""

    _name = "hornbeam_refuse_negative_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            reads = [(read.value, read.index) for read in block.find_exprs("getitem")]
            writes = [(write.target, write.index) for write in block.find_insts(SetItem)]
            for array, index in reads + writes:
                if not isinstance(state.typemap[array.name], lowering.SpanType):
                    continue
                is_slice = isinstance(state.typemap[index.name], types.SliceType)
                bounds = getattr(_definition(state, index), "args", []) if is_slice else [index]
                if any((_constant(state, bound) or 0) < 0 for bound in bounds):
                    raise TypeError(f"A kernel's index cannot be negative; count from `len`. {index.loc}")
        return False


def _definition(state: Any, variable: Any) -> Any:
    """What a variable is set to, or None if that happens in several places."""
    with contextlib.suppress(KeyError):
        return state.func_ir.get_definition(variable)
    return None


def _constant(state: Any, variable: Any) -> int | None:
    """A variable's value, if it is arithmetic on constant integers."""
    value = _definition(state, variable)
    if isinstance(value, Const | Global | FreeVar):
        return int(value.value) if isinstance(value.value, Integral) else None
    if isinstance(value, Expr) and value.op in ("unary", "binop"):
        operands = [value.value] if value.op == "unary" else [value.lhs, value.rhs]
        numbers = [_constant(state, operand) for operand in operands]
        return None if None in numbers else value.fn(*numbers)
    return None


_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    _FoldGlobals,
    untyped_passes.IRProcessing,
    typed_passes.NopythonTypeInference,
    _RefuseNegativeIndices,
    typed_passes.IRLegalization,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _Pipeline(compiler.CompilerBase):
    """Kernels hold no objects, closures or array expressions, so most of Numba's passes have nothing to do."""

    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("kernel")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class _Fragment(JITCodeLibrary):
    """One function's IR, and the libraries that it calls into, left unoptimised and unlinked."""

    def add_ir_module(self, module: ir.Module) -> None:
        self._final_module.link_in(llvm.parse_assembly(str(module)))

    def finalize(self) -> None:
        self._finalized = True


def compile_kernel(
    function: Callable[..., Any], job_type: type[Struct], symbol: str, machine: Any, checked: bool
) -> bytes:
    """An object file that defines `int64 symbol(void *job, int64 task, int64 thread)`."""
    collecting = gc.isenabled()
    gc.disable()  # the compiler makes millions of objects that stay alive, and looking them over costs a fifth
    try:
        return machine.emit_object(optimised_module(function, job_type, symbol, machine, checked))
    finally:
        if collecting:
            gc.enable()


@global_compiler_lock
def optimised_module(
    function: Callable[..., Any], job_type: type[Struct], symbol: str, machine: Any, checked: bool
) -> Any:
    lowering.Settings.bounds_checked = checked
    for member in describe(function):
        _register(member)
        _forget_if_changed(member, checked)
    cpu_target.target_context.refresh()
    argument_types = lowering.value_type(job_type), types.int64, types.int64
    result = _lower(function, argument_types[: function.__code__.co_argcount])

    module = llvm.parse_assembly(str(_entry_point(result, symbol)))
    libraries = [result.library]
    for library in libraries:
        if isinstance(library, _Fragment):
            module.link_in(library._final_module, preserve=True)
            libraries += dict.fromkeys(
                other
                for other in library._linking_libraries
                if other not in libraries and other.name != "nrt"
            )
        else:
            module.link_in(library._get_module_for_linking(), preserve=True)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"

    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    # Many hot loops are short, and would never enter a body that is several vectors long.
    tuning.loop_vectorization, tuning.loop_interleaving, tuning.slp_vectorization = True, False, False
    tuning.loop_unrolling = (
        False  # it would double LLVM's time; the few loops that gain are `unrolled` by name
    )
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    # Anything else would have to come from Numba, which a later process does not import.
    foreign = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if foreign:
        raise TypeError(f"kernel {function.__qualname__} calls {foreign}, which kernels may not use")
    return module


_lowered_from: dict[Any, list[Any]] = {}


def _forget_if_changed(member: Any, checked: bool) -> None:
    """Kernels share their callees' IR. It is dropped when a global has been rebound, as at the prompt."""
    now = [checked, getattr(member, "__code__", None), *references(member).values()]
    before = _lowered_from.get(member, now)
    if not all(old is new or (isinstance(old, str) and old == new) for old, new in zip_longest(before, now)):
        _lower.cache_clear()
    _lowered_from[member] = now


@cache
def _lower(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline = function.__dict__.get("inline", True)
    flags.nrt, flags.error_model = False, "numpy"
    context = cpu_target.target_context
    library = _Fragment(context.codegen(), function.__name__)
    return compiler.compile_extra(
        cpu_target.typing_context, context, function, argument_types, None, flags, {}, library, _Pipeline
    )


@cache
def _register(function: Any) -> None:
    """Teach Numba to call an `inline` function or an `intrinsic`."""
    emits_ir = "emit" in function.__dict__
    if not emits_ir and "inline" not in function.__dict__:
        return

    class Call(AbstractTemplate):
        key = staticmethod(function)
        prefer_literal = emits_ir

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            if emits_ir:
                return signature(lowering.value_type(function.returns), *arguments)
            arguments = tuple(map(types.unliteral, arguments))
            return signature(types.unliteral(_lower(function, arguments).signature.return_type), *arguments)

    infer_global(function, types.Function(Call))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: ir.IRBuilder, called: Any, values: list[Any]) -> Any:
        if emits_ir:
            operands = map(lowering.operand, [builder] * len(values), called.args, values)
            value = function.emit(builder, *operands)
            return context.get_dummy_value() if function.returns is None else value
        result = _lower(function, called.args)
        context.active_code_library.add_linking_library(result.library)
        return context.call_internal(builder, result.fndesc, result.signature, values)


def _entry_point(result: Any, symbol: str) -> ir.Module:
    """Wraps Numba's calling convention in C's."""
    context, word = cpu_target.target_context, ir.IntType(64)
    module = context.create_module(symbol)
    entry = ir.Function(module, ir.FunctionType(word, [ir.IntType(8).as_pointer(), word, word]), symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    arguments = entry.args[: len(result.signature.args)]
    status, value = context.call_internal_no_propagate(builder, result.fndesc, result.signature, arguments)
    if result.signature.return_type == types.none:
        value = word(0)
    else:
        value = context.cast(builder, value, result.signature.return_type, types.int64)
    builder.ret(builder.select(status.is_error, word(FAILED), value))
    return module

"""Compiles a kernel's Python source to an object file. This is the only module that uses Numba, and its internals.

It teaches Numba the values that kernels handle: arrays without reference counts, structs, records and pairs. Numba
then types each function and lowers it to LLVM IR. Left to itself, it would also optimise every helper and emit
machine code for it, and then again inside each caller. Here the IR is linked first and optimised once per kernel,
which is most of why the first run is short.
"""

import contextlib
import gc
import operator
from collections.abc import Callable
from functools import cache
from itertools import zip_longest
from numbers import Integral
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core import cgutils, compiler, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.datamodel import models
from numba.core.imputils import lower_setattr_generic
from numba.core.ir import Assign, Const, Expr, FreeVar, Global, SetItem
from numba.core.registry import cpu_target
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
    signature,
)
from numba.core.typing.templates import signature as typed
from numba.extending import lower_builtin, lower_getattr_generic, register_model

from hornbeam.jit.arrays import PAIR, Of
from hornbeam.jit.intrinsics import BYTE, INT, INT32, PAIR_VECTOR, UNBOUNDED, Span, span_value
from hornbeam.jit.sources import describe, references
from hornbeam.jit.struct import FAILED, Counter, Struct
from hornbeam.jit.target import Target, compiling_for


class Settings:
    """What the IR that kernels share was made for."""

    bounds_checked = False
    traits: tuple[str, ...] = ()


class PairType(types.Type):
    def __init__(self) -> None:
        super().__init__("Pair")


class SpanType(types.Type):
    """An array in a kernel: the address of its first element, then the length of each dimension."""

    def __init__(self, of: Of) -> None:
        self.of, self.element, self.ndim = of, np.dtype(of.dtype), of.ndim
        super().__init__(f"Span{self.ndim}_{value_type(self.element)}_{self.element.str}")


class FieldsType(types.Type):
    """The address of a Struct or of one record: `fields` maps names to (byte offset, kind)."""

    def __init__(self, name: str, fields: dict[str, tuple[int, Any]]) -> None:
        self.fields = fields
        super().__init__(name)


@cache
def struct_type(struct: type[Struct]) -> FieldsType:
    fields = {name: (8 * word, kind) for name, (word, kind) in struct.fields.items()}
    return FieldsType(f"{struct.__name__}{id(struct)}", fields)


@cache
def _record_type(dtype: np.dtype[Any]) -> FieldsType:
    fields = {name: (entry[1], entry[0]) for name, entry in (dtype.fields or {}).items()}
    return FieldsType(f"Record{_record_type.cache_info().currsize}", fields)


def value_type(kind: Any) -> Any:
    """The type that a field or element of this kind has once loaded."""
    if isinstance(kind, Of):
        return SpanType(kind)
    if isinstance(kind, np.dtype):
        if kind.names:
            return PairType() if kind == PAIR else _record_type(kind)
        return types.float64 if kind.kind == "f" else types.int64
    plain: dict[Any, Any] = {None: types.none, float: types.float64, bool: types.boolean}
    plain |= {int: types.int64, Counter: types.int64}
    return plain[kind] if kind in plain else struct_type(kind)


def _represent(numba_type: type, llvm_type: Any) -> None:
    register_model(numba_type)(lambda manager, fe: models.PrimitiveModel(manager, fe, llvm_type(fe)))


_represent(PairType, lambda _: PAIR_VECTOR)
_represent(FieldsType, lambda _: BYTE.as_pointer())
_represent(SpanType, lambda span: ir.LiteralStructType([BYTE.as_pointer()] + [INT] * span.ndim))


def operand(builder: ir.IRBuilder, kind: Any, value: Any) -> Any:
    """What an intrinsic receives for an argument."""
    if isinstance(kind, types.IntegerLiteral):
        return INT(kind.literal_value)
    if isinstance(kind, SpanType):
        address, length = (builder.extract_value(value, k) for k in (0, 1))
        return Span(address, length, kind.element.itemsize)
    return value


# Loads and stores


def _stored_type(dtype: np.dtype[Any]) -> Any:
    if dtype == PAIR:
        return PAIR_VECTOR
    if dtype.kind == "f":
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.IntType(8 * dtype.itemsize)


def _load(builder: ir.IRBuilder, address: Any, dtype: np.dtype[Any]) -> Any:
    if dtype.names and dtype != PAIR:
        return address
    value = builder.load(builder.bitcast(address, _stored_type(dtype).as_pointer()), align=dtype.alignment)
    if dtype.itemsize >= 8:
        return value
    if dtype.kind == "f":
        return builder.fpext(value, ir.DoubleType())
    return (builder.sext if dtype.kind == "i" else builder.zext)(value, INT)


def _store(builder: ir.IRBuilder, value: Any, address: Any, dtype: np.dtype[Any]) -> None:
    if dtype.names and dtype != PAIR:
        cgutils.raw_memcpy(builder, address, value, INT(1), dtype.itemsize)
        return
    stored = _stored_type(dtype)
    if dtype.itemsize < 8:
        value = (builder.fptrunc if dtype.kind == "f" else builder.trunc)(value, stored)
    builder.store(value, builder.bitcast(address, stored.as_pointer()), align=dtype.alignment)


def _assignable(given: Any, wanted: Any) -> bool:
    """Whether a value of type `given` may be stored as `wanted`. A float never becomes an integer implicitly."""
    return not (isinstance(given, types.Float) and wanted == types.int64)


# Arrays


def _locate(
    context: Any, builder: ir.IRBuilder, kind: SpanType, span: Any, index: Any, slack: int = 0
) -> Any:
    """The address of item `index`, and the lengths of the dimensions below."""
    address, length, *inner = (builder.extract_value(span, k) for k in range(kind.ndim + 1))
    if Settings.bounds_checked:
        with builder.if_then(builder.icmp_signed("!=", length, INT(UNBOUNDED))):
            cgutils.do_boundscheck(context, builder, index, builder.add(length, INT(slack)))
    for size in inner:
        index = builder.mul(index, size, flags=["nsw"])
    items = builder.bitcast(address, ir.ArrayType(BYTE, kind.element.itemsize).as_pointer())
    return builder.bitcast(builder.gep(items, [index], inbounds=True), BYTE.as_pointer()), inner


def _item_type(span: SpanType) -> Any:
    return value_type(span.element if span.ndim == 1 else Of(span.element, span.ndim - 1))


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):
    def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        span, index = arguments
        if isinstance(span, SpanType) and isinstance(index, types.Integer | types.Boolean):
            return typed(_item_type(span), span, types.int64)
        if isinstance(span, SpanType) and isinstance(index, types.SliceType) and not index.has_step:
            return typed(span, span, types.slice2_type)
        return None


@lower_builtin(operator.getitem, SpanType, types.Integer)
def _get_item(context: Any, builder: ir.IRBuilder, called: Any, values: list[Any]) -> Any:
    kind = called.args[0]
    address, inner = _locate(context, builder, kind, *values)
    return span_value(builder, address, *inner) if inner else _load(builder, address, kind.element)


@lower_builtin(operator.getitem, SpanType, types.SliceType)
def _get_slice(context: Any, builder: ir.IRBuilder, called: Any, values: list[Any]) -> Any:
    bounds = context.make_helper(builder, called.args[1], values[1])
    address, inner = _locate(context, builder, called.args[0], values[0], bounds.start, slack=1)
    length = builder.extract_value(values[0], 1)
    stop = builder.select(builder.icmp_signed("<", bounds.stop, length), bounds.stop, length)
    return span_value(builder, address, builder.sub(stop, bounds.start), *inner)


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):
    def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        span, index, value = arguments
        fits = isinstance(span, SpanType) and span.ndim == 1 and _assignable(value, _item_type(span))
        if fits and isinstance(index, types.Integer | types.Boolean):
            return typed(types.none, span, types.int64, _item_type(span))
        return None


@lower_builtin(operator.setitem, SpanType, types.Integer, types.Any)
def _set_item(context: Any, builder: ir.IRBuilder, called: Any, values: list[Any]) -> None:
    address, _ = _locate(context, builder, called.args[0], *values[:2])
    _store(builder, values[2], address, called.args[0].element)


@infer_global(len)
class _Length(AbstractTemplate):
    def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return typed(types.int64, *arguments) if isinstance(arguments[0], SpanType) else None


@lower_builtin(len, SpanType)
def _length(context: Any, builder: ir.IRBuilder, called: Any, values: list[Any]) -> Any:
    return builder.extract_value(values[0], 1)


# Structs and records


@infer_getattr
class _Fields(AttributeTemplate):
    key = FieldsType

    def generic_resolve(self, owner: FieldsType, name: str) -> Any:
        return value_type(owner.fields[name][1]) if name in owner.fields else None


@lower_getattr_generic(FieldsType)
def _get_field(context: Any, builder: ir.IRBuilder, owner: FieldsType, base: Any, name: str) -> Any:
    offset, kind = owner.fields[name]
    if isinstance(kind, np.dtype):
        return _load(builder, builder.gep(base, [INT(offset)], inbounds=True), kind)

    def word(index: int, llvm_type: Any) -> Any:
        address = builder.gep(base, [INT(offset + 8 * index)], inbounds=True)
        value = builder.load(builder.bitcast(address, llvm_type.as_pointer()), align=8)
        if kind != Counter:  # lets LLVM keep the field in a register across stores to arrays
            value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(kind, Of):
        return span_value(builder, word(0, BYTE.as_pointer()), *(word(1 + k, INT) for k in range(kind.ndim)))
    if kind is bool:
        return builder.icmp_signed("!=", word(0, INT), INT(0))
    value = word(0, context.get_value_type(value_type(kind)))
    if isinstance(kind, type) and issubclass(kind, Struct):  # so its fields move out of loops and branches
        value.set_metadata("dereferenceable", builder.module.add_metadata([INT(8 * kind._size)]))
        value.set_metadata("align", builder.module.add_metadata([INT(8)]))
    return value


@lower_setattr_generic(FieldsType)
def _set_field(context: Any, builder: ir.IRBuilder, called: Any, values: list[Any], name: str) -> None:
    offset, kind = called.args[0].fields[name]
    dtype = kind if isinstance(kind, np.dtype) else np.dtype(np.int64) if kind == Counter else None
    if dtype is None or not _assignable(called.args[1], value_type(dtype)):
        raise TypeError(f"a kernel cannot assign a {called.args[1]} to the field {name!r}")
    value = context.cast(builder, values[1], called.args[1], value_type(dtype))
    _store(builder, value, builder.gep(values[0], [INT(offset)], inbounds=True), dtype)


# Pairs


@infer_getattr
class _PairParts(AttributeTemplate):
    key = PairType

    def generic_resolve(self, owner: PairType, name: str) -> Any:
        return types.int64 if name in ("grad", "hess") else None


@lower_getattr_generic(PairType)
def _get_part(context: Any, builder: ir.IRBuilder, owner: PairType, pair: Any, name: str) -> Any:
    return builder.extract_element(pair, INT32(int(name == "hess")))


def _pair_operator(symbol: Any, instruction: str) -> None:
    @infer_global(symbol)
    class Typing(AbstractTemplate):
        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return typed(arguments[0], *arguments) if arguments == (PairType(), PairType()) else None

    lower_builtin(symbol, PairType, PairType)(
        lambda _, builder, __, pairs: getattr(builder, instruction)(*pairs)
    )


_pair_operator(operator.add, "add")
_pair_operator(operator.iadd, "add")
_pair_operator(operator.sub, "sub")
_pair_operator(operator.isub, "sub")


@register_pass(mutates_CFG=False, analysis_only=False)
class _FoldGlobals(FunctionPass):
    """Replaces global numbers by constants, so that a variable set to one can be reassigned without an SSA pass."""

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
    """Refuses constant negative indices, since in a kernel `a[-1]` would be the memory before the array."""

    _name = "hornbeam_refuse_negative_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            reads = [(read.value, read.index) for read in block.find_exprs("getitem")]
            writes = [(write.target, write.index) for write in block.find_insts(SetItem)]
            for array, index in reads + writes:
                if not isinstance(state.typemap[array.name], SpanType):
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
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _Pipeline(compiler.CompilerBase):
    """The few compiler passes that kernels need, since they hold no objects, closures or array expressions."""

    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("kernel")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]


def _attach_loop_hints(module: ir.Module) -> None:
    for function in module.functions:
        for block in (block for block in function.blocks if hasattr(block, "loop_hint")):
            hint = module.add_metadata(block.loop_hint)
            loop = ir.MDValue(module, [], str(len(module.metadata)))
            loop.operands = loop, hint  # LLVM knows a loop's metadata by its pointing to itself
            block.terminator.set_metadata("llvm.loop", loop)


class _Fragment(JITCodeLibrary):
    """One function's IR, and the libraries that it calls into, left unoptimised and unlinked."""

    def add_ir_module(self, module: ir.Module) -> None:
        _attach_loop_hints(module)
        self._final_module.link_in(llvm.parse_assembly(str(module)))

    def finalize(self) -> None:
        self._finalized = True


class _Typing:
    """Numba's typing context, except that it remembers each call's signature. Finding one tries dozens of templates."""

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords:
            return cpu_target.typing_context.resolve_function_type(function, arguments, keywords)
        return _signature(function, tuple(arguments))


@cache
def _signature(function: Any, arguments: tuple[Any, ...]) -> Any:
    return cpu_target.typing_context.resolve_function_type(function, arguments, {})


def _forget_all() -> None:
    _lower.cache_clear()
    _signature.cache_clear()


_machine_for = cache(Target.machine)


def compile_kernel(
    function: Callable[..., Any], job_type: type[Struct], symbol: str, target: Target, checked: bool
) -> bytes:
    """An object file that defines `int64 symbol(void *job, int64 task, int64 thread)`."""
    collecting = gc.isenabled()
    gc.disable()  # the compiler makes millions of lasting objects, and scanning them takes a fifth of its time
    try:
        with compiling_for.set(target):
            machine = _machine_for(target)
            return machine.emit_object(optimised_module(function, job_type, symbol, machine, checked))
    finally:
        if not gc.get_freeze_count():  # this ages the objects at once, or the next collection would scan them
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()


@global_compiler_lock
def optimised_module(
    function: Callable[..., Any], job_type: type[Struct], symbol: str, machine: Any, checked: bool
) -> Any:
    if (checked, compiling_for.get().traits) != (Settings.bounds_checked, Settings.traits):
        _forget_all()
    Settings.bounds_checked, Settings.traits = checked, compiling_for.get().traits
    for member in describe(function):
        _register(member)
        _forget_if_changed(member)
    cpu_target.target_context.refresh()
    argument_types = value_type(job_type), types.int64, types.int64
    result = _lower(function, argument_types[: function.__code__.co_argcount])

    module = llvm.parse_assembly(str(_entry_point(result, job_type, symbol)))
    libraries = [result.library]
    for library in libraries:
        if isinstance(library, _Fragment):
            module.link_in(library._final_module, preserve=True)
            linked = (other for other in library._linking_libraries if other.name != "nrt")
            libraries += dict.fromkeys(other for other in linked if other not in libraries)
        else:
            module.link_in(library._get_module_for_linking(), preserve=True)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"

    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    # Many hot loops are short, and would never enter a body that is several vectors long.
    tuning.loop_vectorization, tuning.loop_interleaving, tuning.slp_vectorization = True, False, False
    # Unrolling would double LLVM's time. The few loops that gain from it ask for it.
    tuning.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    # Anything else would have to come from Numba, which a later process does not import.
    foreign = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if foreign:
        raise TypeError(f"kernel {function.__qualname__} calls {foreign}, which kernels may not use")
    return module


_lowered_from: dict[Any, list[Any]] = {}


def _forget_if_changed(member: Any) -> None:
    """Drops the cached IR that kernels share if a function or its globals have been rebound, as at the prompt."""
    now = [getattr(member, "__code__", None), *references(member).values()]
    before = _lowered_from.get(member, now)
    if not all(old is new or (isinstance(old, str) and old == new) for old, new in zip_longest(before, now)):
        _forget_all()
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
        _Typing(), context, function, argument_types, None, flags, {}, library, _Pipeline
    )


@cache
def _register(function: Any) -> None:
    """Teaches Numba to call an `inline` function or an `intrinsic`."""
    emits_ir = "emit" in function.__dict__
    if not emits_ir and "inline" not in function.__dict__:
        return

    class Call(AbstractTemplate):
        key = staticmethod(function)
        prefer_literal = emits_ir

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            if emits_ir:
                return signature(value_type(function.returns), *arguments)
            arguments = tuple(map(types.unliteral, arguments))
            return signature(types.unliteral(_lower(function, arguments).signature.return_type), *arguments)

    infer_global(function, types.Function(Call))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: ir.IRBuilder, called: Any, values: list[Any]) -> Any:
        if emits_ir:
            operands = map(operand, [builder] * len(values), called.args, values, strict=True)
            value = function.emit(builder, *operands)
            return context.get_dummy_value() if function.returns is None else value
        result = _lower(function, called.args)
        context.active_code_library.add_linking_library(result.library)
        return context.call_internal(builder, result.fndesc, result.signature, values)


def _entry_point(result: Any, job_type: type[Struct], symbol: str) -> ir.Module:
    """Wraps Numba's calling convention in C's."""
    context, word = cpu_target.target_context, ir.IntType(64)
    module = context.create_module(symbol)
    entry = ir.Function(module, ir.FunctionType(word, [ir.IntType(8).as_pointer(), word, word]), symbol)
    # A field can then be read ahead of the branch that needs it, without which a loop would not vectorise.
    entry.args[0].attributes.dereferenceable, entry.args[0].attributes.align = 8 * job_type._size, 8
    builder = ir.IRBuilder(entry.append_basic_block())
    arguments = entry.args[: len(result.signature.args)]
    status, value = context.call_internal_no_propagate(builder, result.fndesc, result.signature, arguments)
    if result.signature.return_type == types.none:
        value = word(0)
    else:
        value = context.cast(builder, value, result.signature.return_type, types.int64)
    builder.ret(builder.select(status.is_error, word(FAILED), value))
    return module

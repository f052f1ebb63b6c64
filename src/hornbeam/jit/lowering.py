"""Teaches Numba the values that kernels handle: arrays without reference counts, structs, records and pairs."""

import operator
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel import models
from numba.core.imputils import lower_setattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.core.typing.templates import signature as typed
from numba.extending import lower_builtin, lower_getattr_generic, register_model

from hornbeam.jit.arrays import PAIR, Of
from hornbeam.jit.intrinsics import BYTE, INT, INT32, PAIR_VECTOR, UNBOUNDED, Span, span_value
from hornbeam.jit.struct import Counter, Struct


class Settings:
    bounds_checked = False


class PairType(types.Type):
    def __init__(self) -> None:
        super().__init__("Pair")


class SpanType(types.Type):
    """The address of the first element, then one length a dimension."""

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
    plain = {
        None: types.none,
        int: types.int64,
        Counter: types.int64,
        float: types.float64,
        bool: types.boolean,
    }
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
    """A float never turns into an integer unasked."""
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

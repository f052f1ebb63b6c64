"""Everything that a kernel's machine code is made from: what it calls, its constants and its layouts."""

import dis
import hashlib
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, cast

import numpy as np
from llvmlite import ir

from hornbeam.jit.struct import Struct


def fingerprint(
    function: Callable[..., Any], job_type: type, environment: str, by_source: bool = False
) -> str:
    """A kernel's key. Raises TypeError if the kernel reads something that cannot be hashed.

    A function counts by its bytecode, which is what really runs even if its file has been edited since. `by_source`
    takes its file's text instead, which is the same for every release of Python.
    """
    facts = [environment, _layout(job_type), *describe(function, by_source).values()]
    return hashlib.sha256("\n".join(facts).encode()).hexdigest()[:32]


def describe(kernel: Callable[..., Any], by_source: bool = False) -> dict[Any, str]:
    """Maps a kernel's function, and each function or class that it reaches, to all that defines it.

    Kernel code reaches only `inline` functions and intrinsics. An intrinsic is ordinary Python that runs
    in the compiler, so its helpers and classes are followed too, and their modules are hashed whole.
    """
    members, descriptions = [kernel], {}
    for member in members:
        compiled = member is kernel or "inline" in vars(member)
        facts = [] if compiled else [_module_digest(member.__module__)]
        if isinstance(member, FunctionType):
            text = _place(member) if by_source else _instructions(member.__code__)
            facts += [text, repr(vars(member).get("inline"))]
        for name, value in sorted(references(member).items()):
            if _is_followed(value, compiled):
                if value not in members:
                    members.append(value)
                facts.append(f"{name}=member {members.index(value)}")
            elif (constant := _constant(value, compiled)) is not None:
                facts.append(f"{name}={constant}")
            elif isinstance(member, type) or not _is_only_an_attribute(member, name):
                raise TypeError(
                    f"{member.__qualname__} reads `{name}`, a {type(value).__name__}, which the kernel cache "
                    "cannot hash. Use numbers, tuples of them, `inline` functions and intrinsics, or a field."
                )
        descriptions[member] = "\n".join(facts)
    return descriptions


def references(member: Any) -> dict[str, Any]:
    """A class's bases and attributes, or the globals, enclosing variables and defaults that a function names."""
    if isinstance(member, type):
        own = {name: getattr(member, name) for name in vars(member)}
        bases = {f"base {base.__name__}": base for base in member.__bases__ if base.__module__ != "builtins"}
        return bases | {
            name: each for name, each in own.items() if isinstance(each, FunctionType) or name[:2] != "__"
        }
    if "emit" in vars(member):
        return {"emit": member.emit, "returns": repr(member.returns)}
    code, scope = member.__code__, member.__globals__
    found = {name: scope[name] for part in _nested(code) for name in part.co_names if name in scope}
    for name, cell in zip(code.co_freevars, member.__closure__ or (), strict=True):
        found[name] = cell.cell_contents
    defaults = dict(enumerate(member.__defaults__ or ())) | (member.__kwdefaults__ or {})
    return found | {f"default {key}": value for key, value in defaults.items()}


def _is_followed(value: Any, compiled: bool) -> bool:
    if compiled:
        return isinstance(value, FunctionType) and ("inline" in vars(value) or "emit" in vars(value))
    return isinstance(value, FunctionType | type) and not value.__module__.startswith("llvmlite.")


def _constant(value: Any, compiled: bool) -> str | None:
    """A constant as text that differs whenever its value does, or None if it has no such form."""
    if isinstance(value, float | np.number | np.bool_):
        return f"{type(value).__name__} {np.asarray(value).tobytes().hex()}"
    if value is None or isinstance(value, int | str):
        return repr(value)
    if isinstance(value, tuple):
        items = [_constant(item, compiled) for item in value]
        return None if None in items else f"{getattr(value, '_fields', '')}{items}"
    if compiled:
        return None
    if isinstance(value, ir.Type | np.dtype):
        return str(value)
    if value is ir or (isinstance(value, FunctionType | type) and value.__module__.startswith("llvmlite.")):
        return value.__name__  # llvmlite's release is part of the environment
    return None


def _is_only_an_attribute(function: Any, name: str) -> bool:
    """Says whether `name` merely follows a dot. Bytecode is slow to take apart, so this is asked last."""
    steps = (step for code in _nested(function.__code__) for step in dis.get_instructions(code))
    uses = [step.opname for step in steps if step.argval == name]
    return bool(uses) and not {"LOAD_GLOBAL", "LOAD_DEREF", "LOAD_CLOSURE"} & set(uses)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(code: CodeType) -> str:
    constants = [_instructions(each) if isinstance(each, CodeType) else each for each in code.co_consts]
    return f"{code.co_code.hex()} {code.co_names} {code.co_argcount} {constants}"


def _place(function: FunctionType) -> str:
    code = function.__code__
    return f"{_module_digest(function.__module__)} {code.co_qualname} {code.co_firstlineno}"


@cache
def _module_digest(name: str) -> str:
    """A hash of a module's source file. Code typed at the prompt has none, and is known by its bytecode alone."""
    path = getattr(sys.modules.get(name), "__file__", None)
    return hashlib.sha256(Path(path).read_bytes()).hexdigest() if path and Path(path).is_file() else ""


@cache
def _layout(struct: Any) -> str:
    fields = [
        (
            name,
            word,
            _layout(cast(type, kind)) if isinstance(kind, type) and issubclass(kind, Struct) else kind,
        )
        for name, (word, kind) in struct.fields.items()
    ]
    return hashlib.sha256(repr(fields).encode()).hexdigest()


@cache
def compiler_digest() -> str:
    """A hash of this folder's source, which decides how kernels are compiled."""
    sources = sorted(Path(__file__).parent.glob("*.py"), key=lambda path: path.name)
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()

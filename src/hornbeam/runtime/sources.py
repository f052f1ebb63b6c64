"""Everything that a kernel's machine code is made from: what it calls, its constants and its layouts."""

import hashlib
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from hornbeam.runtime.struct import Struct


def references(function: Any) -> dict[str, Any]:
    """The globals and enclosing variables that a function reads."""
    code = function.__code__
    found = {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
    enclosing = (cell.cell_contents for cell in function.__closure__ or ())
    return found | dict(zip(code.co_freevars, enclosing, strict=True))


def reachable(function: Callable[..., Any]) -> list[Any]:
    """A function and all that it calls, directly or not, in a repeatable order."""
    found = [function]
    for caller in found:
        for value in references(caller).values():
            if isinstance(value, FunctionType) and value not in found:
                found.append(value)
    return found


def fingerprint(function: Callable[..., Any], job_type: type[Struct], environment: str) -> str:
    """Changes whenever the compiled code could, so a cached kernel is never stale."""
    facts = [environment, *_layout(job_type)]
    members = reachable(function)
    for member in members:
        facts += [*_instructions(member.__code__), repr(member.__dict__)]
        for name, value in references(member).items():
            if isinstance(value, FunctionType):
                facts.append(f"{name}=function {members.index(value)}")
            elif isinstance(value, int | float | tuple):
                facts.append(f"{name}={value!r}")
    return hashlib.sha256("\n".join(facts).encode()).hexdigest()[:32]


def _instructions(code: CodeType) -> Iterator[str]:
    yield f"{code.co_code.hex()} {code.co_names} {code.co_argcount}"
    for constant in code.co_consts:
        yield from _instructions(constant) if isinstance(constant, CodeType) else [repr(constant)]


def _layout(struct: type[Struct]) -> Iterator[str]:
    for name, (word, kind) in struct.fields.items():
        yield f"{name} {word} {kind!r}"
        if isinstance(kind, type) and issubclass(kind, Struct):
            yield from _layout(kind)

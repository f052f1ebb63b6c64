"""Puts a kernel's machine code into this process: from the wheel, else from the cache, else from the compiler.

Loading needs only LLVM's linker. Numba is imported when something has to be compiled, which keeps half
a second and 60 MB out of every other start.
"""

import hashlib
import logging
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from hornbeam.jit import cache as disk
from hornbeam.jit import shipped
from hornbeam.jit.sources import compiler_digest, fingerprint
from hornbeam.jit.struct import Struct
from hornbeam.jit.target import Target, bounds_checked, host_target

_log = logging.getLogger("hornbeam")
_lock = threading.RLock()
_addresses: dict[str, int] = {}

if hasattr(os, "register_at_fork"):  # a child must not inherit a half-finished compilation
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def load(function: Callable[..., Any], job_type: type[Struct]) -> int:
    """The address of the kernel's entry point."""
    with _lock:
        symbol, code = object_file(function, job_type, host_target())
        if symbol not in _addresses:
            engine = _engine()
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _addresses[symbol] = engine.get_function_address(symbol)
        return _addresses[symbol]


def object_file(function: Callable[..., Any], job_type: type[Struct], target: Target) -> tuple[str, bytes]:
    """The kernel's symbol and machine code for any target. If it has to be compiled, it is also cached."""
    if not bounds_checked() and (found := shipped.find(function, job_type, target)):
        return found
    symbol = (
        f"{function.__name__}_{fingerprint(function, job_type, f'{target} {bounds_checked()} {_tools()}')}"
    )

    def compiled() -> bytes:
        _log.info("Compiling the kernel %s for %s, since the cache lacks it.", symbol, target.name)
        _explain_wait()
        from hornbeam.jit.numba_backend import compile_kernel

        return compile_kernel(function, job_type, symbol, target, bounds_checked())

    with _lock:
        return symbol, disk.read_or_make(symbol, compiled)


@cache
def _tools() -> str:
    """What machine code depends on besides the kernel's own source and the target."""
    # Numba's release is read from its file, since importing Numba or asking for its metadata is slow.
    numba: Any = find_spec("numba")
    release = hashlib.sha256(Path(numba.origin).with_name("_version.py").read_bytes()).hexdigest()
    return repr(
        (sys.version_info[:2], llvmlite.__version__, llvm.llvm_version_info, release, compiler_digest())
    )


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), host_target().machine())


@cache
def _explain_wait() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("Hornbeam is compiling its kernels for this machine; later runs reuse them.", file=sys.stderr)

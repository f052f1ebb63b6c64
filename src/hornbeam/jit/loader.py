"""Puts a kernel's machine code into this process, from the cache or from the compiler.

Loading needs only LLVM's linker. Numba is imported when something has to be compiled, which keeps half
a second and 60 MB out of every later start.
"""

import hashlib
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from hornbeam.jit import cache as disk
from hornbeam.jit.sources import fingerprint
from hornbeam.jit.struct import Struct
from hornbeam.jit.target import bounds_checked, processor, target_machine

_lock = threading.RLock()
_addresses: dict[str, int] = {}

if hasattr(os, "register_at_fork"):  # a child must not inherit a half-finished compilation
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def load(function: Callable[..., Any], job_type: type[Struct]) -> int:
    """The address of the kernel's entry point."""
    with _lock:
        symbol = f"{function.__name__}_{fingerprint(function, job_type, _environment())}"
        if symbol not in _addresses:
            code = disk.read(symbol)
            if code is None:
                _explain_wait()
                from hornbeam.jit.numba_backend import compile_kernel

                code = compile_kernel(function, job_type, symbol, target_machine(), bounds_checked())
                disk.write(symbol, code)
            engine = _engine()
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _addresses[symbol] = engine.get_function_address(symbol)
        return _addresses[symbol]


@cache
def _environment() -> str:
    """What machine code depends on besides the kernel's own source: this package, the tools and the machine."""
    # Numba's release is read from its file, since importing Numba or asking for its metadata is slow.
    numba: Any = find_spec("numba")
    toolchain = hashlib.sha256(Path(numba.origin).with_name("_version.py").read_bytes())
    for source in sorted(resources.files("hornbeam.jit").iterdir(), key=lambda source: source.name):
        if source.name.endswith(".py"):
            toolchain.update(source.read_bytes())
    versions = sys.version_info[:2], llvmlite.__version__, llvm.llvm_version_info
    machine = llvm.get_process_triple(), processor(), bounds_checked()
    return repr((machine, versions, toolchain.hexdigest()))


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())


@cache
def _explain_wait() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("Hornbeam is compiling its kernels for this machine; later runs reuse them.", file=sys.stderr)

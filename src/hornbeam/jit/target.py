"""The machine that kernels are compiled for."""

import os
from functools import cache
from typing import Any

import llvmlite.binding as llvm


@cache
def bounds_checked() -> bool:
    return os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("", "0")


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    name, features = processor()
    reloc = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(name, features, opt=3, reloc=reloc, codemodel="jitdefault", jit=True)


@cache
def processor() -> tuple[str, str]:
    """The processor's name and features: this machine's, unless Numba's variables name another."""
    if name := os.environ.get("NUMBA_CPU_NAME"):
        return name, os.environ.get("NUMBA_CPU_FEATURES", "")
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system; the name implies them
        features = ""
    return llvm.get_host_cpu_name(), os.environ.get("NUMBA_CPU_FEATURES", features)


# The features that kernels ask about, which these names imply.
_LEVELS = {"x86-64-v2": "+ssse3", "x86-64-v3": "+ssse3,+avx2", "x86-64-v4": "+ssse3,+avx2,+avx512f,+avx512dq"}


def has_feature(feature: str) -> bool:
    """Whether an x86 processor is known to have the feature. Kernels give the same bits either way."""
    name, features = processor()
    return f"+{feature}" in (features or _LEVELS.get(name, "")).split(",")

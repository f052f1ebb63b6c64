"""The machines that kernels are compiled for.

Code is compiled for an instruction-set *level*, and not for one processor, so that it serves every machine of its kind.
"""

import os
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from hornbeam.errors import XGBoostError

_V2 = "cx16 sahf popcnt sse3 ssse3 sse4.1 sse4.2".split()
_V3 = _V2 + "avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave".split()
_V4 = _V3 + "avx512f avx512bw avx512cd avx512dq avx512vl".split()
# The features that each level needs, from the lowest level up.
LEVELS: dict[str, dict[str, list[str]]] = {
    "x86_64": {"x86-64": [], "x86-64-v2": _V2, "x86-64-v3": _V3, "x86-64-v4": _V4},
    "aarch64": {"armv8-a": []},
}
NATIVE = "native"  # in place of a level: all that this very processor has

# LLVM's linker for running code reads only ELF objects on Windows.
TRIPLES = {
    ("linux", "x86_64"): "x86_64-unknown-linux-gnu",
    ("windows", "x86_64"): "x86_64-pc-windows-msvc-elf",
    ("macos", "x86_64"): "x86_64-apple-macosx11.0",
    ("linux", "aarch64"): "aarch64-unknown-linux-gnu",
    ("macos", "aarch64"): "arm64-apple-macosx11.0",
}


class Target(NamedTuple):
    name: str  # such as "linux-x86-64-v3"
    triple: str
    processor: str  # this and the next are in LLVM's words
    features: str

    def machine(self) -> Any:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        reloc = "static" if self.triple.startswith("x86") else "default"
        return llvm.Target.from_triple(self.triple).create_target_machine(
            self.processor, self.features, opt=3, reloc=reloc, codemodel="jitdefault", jit=True
        )

    @property
    def traits(self) -> tuple[str, ...]:
        """All that intrinsics may ask about. Kernels give the same bits with any."""
        implied = LEVELS["x86_64"].get(self.processor, [])
        has = {*implied, *(each[1:] for each in self.features.split(",") if each.startswith("+"))}
        has |= {"x86"} if self.triple.startswith("x86") else set()
        has |= {"neon"} if self.triple.startswith(("aarch64", "arm64")) else set()
        return tuple(sorted(has & {"x86", "ssse3", "avx2", "avx512f", "avx512dq", "neon"}))


def level_target(system: str, level: str) -> Target:
    family = next((family for family, levels in LEVELS.items() if level in levels), None)
    if family is None or (system, family) not in TRIPLES:
        known = [level for each, family in TRIPLES if each == system for level in LEVELS[family]]
        raise XGBoostError(f"{level!r} is not an instruction-set level for this system. Use one of {known}.")
    # Left to itself, LLVM would use only half of AVX-512's width.
    features = {"x86-64-v4": "-prefer-256-bit", "armv8-a": "+neon"}.get(level, "")
    processor = level if family == "x86_64" else "generic"
    return Target(f"{system}-{level}", TRIPLES[system, family], processor, features)


def host_system() -> str:
    """ "linux", "windows" or "macos", or else LLVM's own name for the system."""
    triple = llvm.get_process_triple()
    known = {"linux": "linux", "windows": "windows", "apple": "macos"}
    return next((name for word, name in known.items() if word in triple), triple)


def _host_features() -> str:
    try:
        return llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system; the processor's name implies them
        return ""


def host_levels() -> list[str]:
    """The levels that this processor can run, from the lowest up."""
    family = llvm.get_process_triple().partition("-")[0].replace("arm64", "aarch64")
    has = _host_features().split(",")
    levels = LEVELS[family] if (host_system(), family) in TRIPLES else {}
    return [level for level, needs in levels.items() if all(f"+{each}" in has for each in needs)]


@cache
def host_target() -> Target:
    """This machine's highest level, unless HORNBEAM_CPU_LEVEL or Numba's variables ask for something else."""
    levels, features = host_levels(), os.environ.get("NUMBA_CPU_FEATURES")
    variable = "HORNBEAM_CPU_LEVEL" if os.environ.get("HORNBEAM_CPU_LEVEL") else "NUMBA_CPU_NAME"
    asked = os.environ.get(variable) or (levels[-1] if levels and not features else NATIVE)
    triple = llvm.get_process_triple()
    if asked == NATIVE:
        return Target(NATIVE, triple, llvm.get_host_cpu_name(), features or _host_features())
    if variable == "NUMBA_CPU_NAME" and (features or not any(asked in each for each in LEVELS.values())):
        return Target(asked, triple, asked, features or "")
    if asked not in levels:
        raise XGBoostError(f"{variable} is {asked!r}, but this processor can run only {[*levels, NATIVE]}.")
    return level_target(host_system(), asked)


@cache
def bounds_checked() -> bool:
    return os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("", "0")


compiling_for: ContextVar[Target] = ContextVar("target")


def has_feature(feature: str) -> bool:
    """Whether the target that is being compiled for has one of the `traits`."""
    return feature in compiling_for.get().traits

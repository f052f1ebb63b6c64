"""A stand-in for a GPU, which runs its kernels on the CPU with one thread in each block.

That tests all their logic except races, and checks every index if NUMBA_BOUNDSCHECK is set.
"""

import ctypes
import re
from functools import cache

import llvmlite.binding as llvm
import numpy as np

from hornbeam.cuda.driver import Gpu
from hornbeam.jit import cache as disk
from hornbeam.jit import loader, sources, target
from hornbeam.jit.struct import FAILED

SHARED_BYTES = 1 << 17
RUNTIME = f"""
@block_memory = addrspace(3) global [{SHARED_BYTES} x i8] zeroinitializer, align 16
@block = global i32 0
@blocks = global i32 0
define i32 @emulated.tid() {{ ret i32 0 }}
define i32 @emulated.ntid() {{ ret i32 1 }}
define i32 @emulated.ctaid() {{ %value = load i32, ptr @block  ret i32 %value }}
define i32 @emulated.nctaid() {{ %value = load i32, ptr @blocks  ret i32 %value }}
define void @emulated.barrier(i32 %number) {{ ret void }}
declare i64 @body(ptr, i64, i64)
define i64 @SYMBOL(ptr %job, i32 %block, i32 %blocks) {{
  store i32 %block, ptr @block
  store i32 %blocks, ptr @blocks
  call void @llvm.memset.p3.i64(ptr addrspace(3) @block_memory, i8 -91, i64 {SHARED_BYTES}, i1 false)
  %result = call i64 @body(ptr %job, i64 0, i64 0)
  ret i64 %result
}}
"""


def _compile(kernel, symbol):
    from hornbeam.jit import numba_backend

    text = str(numba_backend.linked_module(kernel.function, kernel.job_type, "body", target.bounds_checked()))
    text = re.sub(r"llvm\.nvvm\.(?:read\.ptx\.sreg\.)?(\w+)[\w.]*", r"emulated.\1", text)
    module, runtime = llvm.parse_assembly(text), llvm.parse_assembly(RUNTIME.replace("SYMBOL", symbol))
    runtime.triple, runtime.data_layout = module.triple, module.data_layout
    module.link_in(runtime)
    machine = target.target_machine()
    numba_backend.optimise(module, symbol, machine, for_gpu=False)
    return machine.emit_object(module)


@cache
def _entry(kernel):
    symbol = "emulated_" + sources.fingerprint(
        kernel.function, kernel.job_type, loader._environment() + RUNTIME
    )
    if (code := disk.read(symbol)) is None:
        disk.write(symbol, code := _compile(kernel, symbol))
    loader._engine().add_object_file(llvm.ObjectFileRef.from_data(code))
    loader._engine().finalize_object()
    # It holds the GIL, because the blocks of all threads would share one memory.
    prototype = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int32, ctypes.c_int32)
    return prototype(loader._engine().get_function_address(symbol))


class EmulatedGpu(Gpu):
    name, n_processors, n_threads = "emulated GPU", 3, 768

    def __init__(self, shared_bytes=SHARED_BYTES, n_bytes=1 << 30):
        self.shared_bytes, self.n_bytes, self.memory, self.n_downloaded = shared_bytes, n_bytes, {}, 0

    def free_bytes(self):
        return self.n_bytes - sum(map(len, list(self.memory.values())))

    def _allocate(self, n_bytes):
        if n_bytes > self.free_bytes():
            return None
        array = np.full(n_bytes, 0xA5, np.uint8)  # so that reading what nothing wrote shows
        self.memory[array.ctypes.data] = array
        return array.ctypes.data

    def free(self, address):
        del self.memory[address]

    def upload(self, target, source, n_bytes):
        ctypes.memmove(target, source, n_bytes)

    def download(self, target, source, n_bytes):
        self.n_downloaded += n_bytes
        ctypes.memmove(target, source, n_bytes)

    def clear(self, address, n_bytes):
        ctypes.memset(address, 0, n_bytes)

    def load(self, kernel):
        return _entry(kernel)

    def launch(self, function, job, n_blocks, n_threads, shared_bytes):
        assert shared_bytes <= self.shared_bytes
        for block in reversed(range(n_blocks)):
            assert function(job, block, n_blocks) != FAILED, "an index is out of bounds"

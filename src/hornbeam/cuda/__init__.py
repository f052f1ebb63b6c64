"""Running kernels on an NVIDIA GPU.

They are written in the same language as those for the CPU, and call the same `inline` formulas. `driver` talks to
the card, `arrays` holds its memory, `kernel` launches work, and `intrinsics` has what only a GPU's threads can do.
"""

"""What kernels stand on: their compiler and cache, threads, random draws and exact sums."""

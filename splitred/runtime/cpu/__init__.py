"""In: LLVM IR for x86-64 or AArch64. Out: a function on NumPy arrays, run by a pool of threads."""

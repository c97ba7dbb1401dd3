"""Kernels for the CPU: x86-64 and AArch64, on a pool of threads."""

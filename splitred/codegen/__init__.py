"""LLVM IR from loops, and the runtime that executes it."""

"""In: a compiled program. Out: a `Kernel`, which loads its LLVM IR and runs it on arrays."""

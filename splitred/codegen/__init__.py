"""In: loops and a machine. Out: a module of LLVM IR, with explicit vectors."""

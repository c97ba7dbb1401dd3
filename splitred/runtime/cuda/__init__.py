"""In: LLVM IR for NVPTX. Out: PTX, and a function that launches it through NVIDIA's driver."""

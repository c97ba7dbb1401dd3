"""Kernels for NVIDIA GPUs. The emitter needs neither a GPU nor the `cuda` extra."""

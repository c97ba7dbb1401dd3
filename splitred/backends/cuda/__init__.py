"""Kernels for NVIDIA GPUs. Only `driver.py` needs one, or the `cuda` extra."""

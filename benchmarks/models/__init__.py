"""Whole models beside PyTorch, eager and compiled: `python -m benchmarks.models`.

Each `.mlir` file is torch-mlir's export of a function of `networks.py`. Its arguments are the
inputs, and then the weights in the order in which the function uses them.
"""

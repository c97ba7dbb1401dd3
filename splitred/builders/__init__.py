"""In: an einsum or einops pattern, or a Python function. Out: a `Program`."""

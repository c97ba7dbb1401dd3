"""In: arrays, and a pattern or a step. Out: the result of `einsum`, `fold` and the like."""

"""In: a `Program` and how to split it. Out: a `Program` with partial reductions and merges."""

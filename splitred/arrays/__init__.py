"""In: a pattern and arrays. Out: the result of `einsum` or `reduce`, from a cached kernel."""

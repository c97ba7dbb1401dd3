"""In: a reduction on memrefs, and its split on tensors. Out: the same split on memrefs."""

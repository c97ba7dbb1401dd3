"""In: a `Program`. Out: one that is fused and split for speed, and so may round differently."""

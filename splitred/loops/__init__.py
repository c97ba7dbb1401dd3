"""In: a `Schedule`. Out: a `BufferProgram` of `affine.for` and `affine.parallel` loops."""

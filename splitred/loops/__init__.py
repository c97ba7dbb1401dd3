"""Nests of `affine.for` and `affine.parallel` over flat buffers, and the lowering to them."""

"""Chunked execution on Dask: each chunk along a reduction is a partial, and the merge is a tree."""

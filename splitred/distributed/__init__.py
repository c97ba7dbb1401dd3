"""In: a `Program` and Dask arrays. Out: lazy results, with a partial for each chunk."""

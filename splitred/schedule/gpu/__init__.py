"""In: nests and a `Gpu`. Out: stages that are grids of blocks."""

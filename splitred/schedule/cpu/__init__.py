"""In: nests and a `Machine`. Out: stages of tasks for threads, and tiled contractions."""

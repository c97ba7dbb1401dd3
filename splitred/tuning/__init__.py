"""In: a `Program`. Out: a `Tuning`, with the measured time and error of each way to split it."""

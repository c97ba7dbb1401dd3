"""In: nests and a machine. Out: a `Schedule` of stages, tasks, lanes and tiles. No bit changes."""

"""Checks and times splitred beside PyTorch, CuPy and JAX on a GPU: `python -m benchmarks.gpu`.

workloads.py   the CPU's workloads, scaled to a size: programs, exact results, tolerances
engines/       one file for each engine, with its table of implementations
measure.py     checks and times one engine on one workload; measures the copy bandwidth
runner.py      gives each engine its own process, and interleaves the rounds
report.py      the Markdown report, and the verdicts on the targets
"""

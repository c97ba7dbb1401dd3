"""Times splitred beside the libraries that users would pick instead: `python -m benchmarks`.

workloads.py   one row for each program of programs/: inputs, exact result, flops
engines/       one file for each engine, with its table of implementations
measure.py     checks and times one engine on one workload
timing.py      times a call
ceilings.py    measures the machine's read bandwidth and FMA peak
runner.py      gives each engine its own process, and interleaves the rounds
results.py     what a run found, and its JSON form
report.py      the Markdown report
machine.py     the hardware and the library versions
options.py     the command-line options that the GPU's benchmark has too
random_calls.py  random calls of `reduce` and `einsum`, which draws.py makes
models/        whole models beside PyTorch
turns.py       lets the engines of those two take turns
gpu/           the same comparison on a GPU: `python -m benchmarks.gpu`
"""

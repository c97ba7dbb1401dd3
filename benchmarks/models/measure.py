import math
import os
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter

import click
import numpy as np
import torch

import splitred as sr
from benchmarks import machine, models
from benchmarks.models.networks import KERNELS, NETWORKS
from benchmarks.timing import time_call
from benchmarks.turns import engines_in_turn

SECONDS, ROUNDS = 0.7, 3
ENGINES = "splitred", "eager", "torch.compile", "PyTorch's int4 kernel"


def drawn(rng, type_):
    """So scaled that a layer keeps the size of its input."""
    if type_.element.is_integer:
        return rng.integers(0, 256, type_.shape, np.uint8)
    fan_in = math.prod(type_.shape[1:]) if type_.shape[1:] else 4
    return rng.standard_normal(type_.shape, "f4") / math.sqrt(fan_in)


@cache
def prepared(engine, name):
    """The call, once it is seen to give eager PyTorch's result, and its first call's seconds."""
    program, rng = sr.load(Path(__file__).with_name(f"{name}.mlir")), np.random.default_rng(0)
    arrays = [drawn(rng, type_) for type_ in program.function.arg_types]
    (network, count), tensors = NETWORKS[name], list(map(torch.from_numpy, arrays))

    def eager(*given):
        return network(given[:count], iter(given[count:]))

    makers = dict(zip(ENGINES, [
        lambda: partial(sr.compile(program), *arrays),
        lambda: partial(eager, *tensors),
        lambda: partial(torch.compile(eager, dynamic=False), *tensors),
        lambda: KERNELS[name](*tensors),
    ]))  # fmt: skip
    want, start = eager(*tensors).numpy(), perf_counter()
    got = (call := makers[engine]())()
    first = perf_counter() - start
    np.testing.assert_allclose(np.asarray(got), want, rtol=0, atol=1e-3 * np.abs(want).max())
    return call, first


def measured(engine, name):
    if engine == ENGINES[-1] and name not in KERNELS:
        return math.inf, 0
    call, first = prepared(engine, name)
    return time_call(call, SECONDS).seconds, first


@click.command(help=models.__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(NETWORKS)))
def main(names):
    os.environ["SPLITRED_CACHE_DIR"], ratios = "", []
    print(machine.hardware(), machine.versions(("splitred", "torch")), "", sep="\n")
    print(f"| model | {' | '.join(ENGINES)} | ratio | first call |\n|---|" + "--:|" * 6)
    for name in names or NETWORKS:
        with engines_in_turn(ENGINES) as each:
            rounds = [each(measured, name) for _ in range(ROUNDS)]
        ours, *peers = times = [median(own[engine][0] for own in rounds) for engine in ENGINES]
        ratios.append(min(peers) / ours)
        cells = " | ".join(f"{1e3 * own:.2f} ms" if own < math.inf else "" for own in times)
        print(f"| {name} | {cells} | {ratios[-1]:.2f}x | {rounds[0]['splitred'][1]:.1f} s |")
    print(f"\nThe geometric mean is {geometric_mean(ratios):.2f}x.")

"""splitred, on the workload's own program."""

from functools import partial

import splitred as sr
from benchmarks.machine import usable_cores


def prepare(workload, inputs):
    kernel = sr.compile(sr.load(workload.path), threads=usable_cores())
    return [partial(kernel, *inputs)]

"""How fast the reader is, on generated text of several kinds and at two sizes.

python -m benchmarks.parse_speed
"""

import time

import numpy as np

from splitred.parser import parse

REPEATS = 5
MEGABYTES = (1, 4)  # a linear reader has the same speed at both

ALIASES = """\
#all = affine_map<(d0, d1) -> (d0, d1)>
#rows = affine_map<(d0, d1) -> (d0)>
"""
LAYER = """\
  func.func @layer_N(%arg0: tensor<8x64xf32>, %arg1: tensor<64x32xf32>) -> tensor<8x1xf32> {
    %cst = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<8x32xf32>
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<8x32xf32>) -> tensor<8x32xf32>
    %2 = linalg.matmul ins(%arg0, %arg1 : tensor<8x64xf32>, tensor<64x32xf32>) \
outs(%1 : tensor<8x32xf32>) -> tensor<8x32xf32>
    %3 = tensor.empty() : tensor<8xf32>
    %4 = linalg.fill ins(%cst : f32) outs(%3 : tensor<8xf32>) -> tensor<8xf32>
    %5 = linalg.generic {indexing_maps = [#all, #rows], \
iterator_types = ["parallel", "reduction"]} ins(%2 : tensor<8x32xf32>) outs(%4 : tensor<8xf32>) {
    ^bb0(%in: f32, %out: f32):
      %6 = arith.mulf %in, %in : f32
      %7 = arith.addf %out, %6 : f32
      linalg.yield %7 : f32
    } -> tensor<8xf32>
    %expanded = tensor.expand_shape %5 [[0, 1]] output_shape [8, 1] \
: tensor<8xf32> into tensor<8x1xf32>
    return %expanded : tensor<8x1xf32>
  }
"""


def repeated(template, size):
    return "".join(template.replace("_N", f"_{n}") for n in range(size // len(template)))


def function(ops):
    return f"func.func @main(%x: f32) {{\n{ops}  return\n}}\n"


def layers(size):
    return f"{ALIASES}module {{\n{repeated(LAYER, size)}}}\n"


def scalar_ops(size):
    return function(repeated("  %sum_N = arith.addf %x, %x : f32\n", size))


def unknown_ops(size):
    return function(repeated("  %v_N = flow.tensor.splat %x : tensor<4x8xf32>\n", size))


def constant(elements, count):
    return function(f"  %c = arith.constant dense<{elements}> : tensor<{count}xf32>\n")


def decimal_constant(size):
    numbers = np.random.default_rng(0).normal(size=size // 14)
    return constant(f"[{', '.join(f'{x:e}' for x in numbers)}]", len(numbers))


def hex_constant(size):
    return constant(f'"0x{np.random.default_rng(0).bytes(size // 2).hex()}"', size // 8)


def speed(text):
    """In MB/s, from the best of a few runs."""
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        parse(text)
        times.append(time.process_time() - start)
    return len(text) / min(times) / 1e6


def main():
    print(f"{'MB/s':18}" + "".join(f"{f'{size} MB':>8}" for size in MEGABYTES))
    for kind in (layers, scalar_ops, unknown_ops, decimal_constant, hex_constant):
        speeds = "".join(f"{speed(kind(size * 10**6)):8.1f}" for size in MEGABYTES)
        print(f"{kind.__name__.replace('_', ' '):18}{speeds}")


if __name__ == "__main__":
    main()

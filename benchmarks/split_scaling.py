"""CPU time to split every reduction of a long program: python -m benchmarks.split_scaling"""

import sys
import time

import splitred as sr

LAYER = """
  %dot{n} = linalg.matvec ins(%w, %x{n} : tensor<30x30xf32>, tensor<30xf32>)
      outs(%x{n} : tensor<30xf32>) -> tensor<30xf32>
  %x{next} = linalg.reduce ins(%w : tensor<30x30xf32>) outs(%dot{n} : tensor<30xf32>)
      dimensions = [1] (%in: f32, %best: f32) {{
    %wins = arith.cmpf ogt, %in, %best : f32
    %new = arith.select %wins, %in, %best : f32
    linalg.yield %new : f32
  }}"""


def program_text(reductions):
    layers = reductions // 2
    return (
        "func.func @main(%w: tensor<30x30xf32>, %x0: tensor<30xf32>) -> tensor<30xf32> {"
        + "".join(LAYER.format(n=n, next=n + 1) for n in range(layers))
        + f"\n  return %x{layers} : tensor<30xf32>\n}}\n"
    )


def timed(function, *args):
    start = time.process_time()
    return function(*args), time.process_time() - start


def main(sizes):
    sr.split_reduction(sr.parse(program_text(2)), 4)  # each kind of body is recognised only once
    print("reductions  parse s  split s  print s  split ms per op")
    for size in sizes:
        program, parsing = timed(sr.parse, program_text(size))
        split, splitting = timed(sr.split_reduction, program, 4)
        _, printing = timed(str, split)
        assert len(split.reductions) == 3 * size  # partial, merge and tail
        each = 1000 * splitting / size
        print(f"{size:10,} {parsing:8.2f} {splitting:8.2f} {printing:8.2f} {each:16.2f}")


if __name__ == "__main__":
    main([int(arg) for arg in sys.argv[1:]] or [1_000, 10_000])

// The sum of the elements that a mask keeps. The body yields the accumulator unchanged for the
// others, so a NaN under the mask does no harm.
//
// Split: reorders rounding
// Try: splitred split ops/masked_sum.mlir --ratio 4 --verify
func.func @main(%x: tensor<4x24xf32>, %mask: tensor<4x24xi1>) -> tensor<4xf32> {
  %sum_start = arith.constant 0.0 : f32
  %sum_empty = tensor.empty() : tensor<4xf32>
  %sum_init = linalg.fill ins(%sum_start : f32) outs(%sum_empty : tensor<4xf32>) -> tensor<4xf32>
  %r = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>,
                       affine_map<(i, k) -> (i, k)>,
                       affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x, %mask : tensor<4x24xf32>, tensor<4x24xi1>)
      outs(%sum_init : tensor<4xf32>) {
  ^bb0(%v: f32, %keep: i1, %sum: f32):
    %added = arith.addf %sum, %v : f32
    %next = arith.select %keep, %added, %sum : f32
    linalg.yield %next : f32
  } -> tensor<4xf32>
  return %r : tensor<4xf32>
}

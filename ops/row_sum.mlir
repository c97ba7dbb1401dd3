// The sum of each row. In the strided form a partial takes every eighth element, as a lane of
// a vector does. Partials start from -0.0, since +0.0 would lose the sign of a zero sum.
//
// Split: reorders rounding
// Try: splitred split ops/row_sum.mlir --ratio 8 --inner-parallel --verify
func.func @main(%x: tensor<4x32xf32>) -> tensor<4xf32> {
  %sum_start = arith.constant 0.0 : f32
  %sum_empty = tensor.empty() : tensor<4xf32>
  %sum_init = linalg.fill ins(%sum_start : f32) outs(%sum_empty : tensor<4xf32>) -> tensor<4xf32>
  %r = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>,
                       affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x32xf32>)
      outs(%sum_init : tensor<4xf32>) {
  ^bb0(%v: f32, %sum: f32):
    %next = arith.addf %sum, %v : f32
    linalg.yield %next : f32
  } -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// An exponential moving average. A run of steps turns any state s into a * s + b, so each partial
// finds its a and b. They merge only in order, and a guard runs the original op on NaN or overflow.
//
// Split: reorders rounding
// Order: needed
// Try: splitred explain ops/moving_average.mlir --formulas
func.func @main(%x: tensor<4x16xf32>) -> tensor<4xf32> {
  %average_start = arith.constant 0.0 : f32
  %average_empty = tensor.empty() : tensor<4xf32>
  %average_init = linalg.fill ins(%average_start : f32)
      outs(%average_empty : tensor<4xf32>) -> tensor<4xf32>
  %r = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>,
                       affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x16xf32>)
      outs(%average_init : tensor<4xf32>) {
  ^bb0(%v: f32, %average: f32):
    %half = arith.constant 0.5 : f32
    %both = arith.addf %average, %v : f32
    %next = arith.mulf %both, %half : f32
    linalg.yield %next : f32
  } -> tensor<4xf32>
  return %r : tensor<4xf32>
}

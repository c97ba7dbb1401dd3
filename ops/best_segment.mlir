// The greatest sum of consecutive elements, by Kadane's algorithm. It is a linear recurrence in which
// max plays the part of addition, and addition that of multiplication.
//
// Split: reorders rounding
// Order: needed
// Try: splitred explain ops/best_segment.mlir --formulas
func.func @main(%x: tensor<4x64xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %ending_start = arith.constant 0.0 : f32
  %ending_empty = tensor.empty() : tensor<4xf32>
  %ending_init = linalg.fill ins(%ending_start : f32)
      outs(%ending_empty : tensor<4xf32>) -> tensor<4xf32>
  %best_start = arith.constant 0.0 : f32
  %best_empty = tensor.empty() : tensor<4xf32>
  %best_init = linalg.fill ins(%best_start : f32)
      outs(%best_empty : tensor<4xf32>) -> tensor<4xf32>
  %r:2 = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>,
                       affine_map<(i, k) -> (i)>,
                       affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x64xf32>)
      outs(%ending_init, %best_init : tensor<4xf32>, tensor<4xf32>) {
  ^bb0(%v: f32, %ending: f32, %best: f32):
    %zero = arith.constant 0.0 : f32
    %longer = arith.addf %ending, %v : f32
    %next_ending = arith.maximumf %longer, %zero : f32
    %next_best = arith.maximumf %best, %next_ending : f32
    linalg.yield %next_ending, %next_best : f32, f32
  } -> (tensor<4xf32>, tensor<4xf32>)
  return %r#0, %r#1 : tensor<4xf32>, tensor<4xf32>
}

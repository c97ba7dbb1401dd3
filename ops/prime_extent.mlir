// A dot product of 37 elements, which no ratio below 37 divides. The first 36 are split and merged,
// and a tail adds the last. Nothing is padded.
//
// Split: reorders rounding
// Try: splitred split ops/prime_extent.mlir --ratio 4 --verify
func.func @main(%x: tensor<37xf32>, %y: tensor<37xf32>) -> tensor<f32> {
  %dot_start = arith.constant 0.0 : f32
  %dot_empty = tensor.empty() : tensor<f32>
  %dot_init = linalg.fill ins(%dot_start : f32) outs(%dot_empty : tensor<f32>) -> tensor<f32>
  %dot = linalg.dot ins(%x, %y : tensor<37xf32>, tensor<37xf32>)
      outs(%dot_init : tensor<f32>) -> tensor<f32>
  return %dot : tensor<f32>
}

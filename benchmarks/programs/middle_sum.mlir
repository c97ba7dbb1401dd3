// A sum along the middle axis of a rank-3 tensor.
func.func @main(%x: tensor<61x1021x67xf32>) -> tensor<61x67xf32> {
  %neutral = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<61x67xf32>
  %init = linalg.fill ins(%neutral : f32) outs(%empty : tensor<61x67xf32>) -> tensor<61x67xf32>
  %result = linalg.reduce { arith.addf }
      ins(%x : tensor<61x1021x67xf32>) outs(%init : tensor<61x67xf32>) dimensions = [1]
  return %result : tensor<61x67xf32>
}

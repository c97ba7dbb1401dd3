// Column sums of a nearly square matrix with prime extents.
func.func @main(%x: tensor<2003x2011xf32>) -> tensor<2011xf32> {
  %neutral = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<2011xf32>
  %init = linalg.fill ins(%neutral : f32) outs(%empty : tensor<2011xf32>) -> tensor<2011xf32>
  %result = linalg.reduce { arith.addf }
      ins(%x : tensor<2003x2011xf32>) outs(%init : tensor<2011xf32>) dimensions = [0]
  return %result : tensor<2011xf32>
}

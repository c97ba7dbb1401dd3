// A batch of small matmuls.
func.func @main(%a: tensor<48x128x64xf32>, %b: tensor<48x64x96xf32>) -> tensor<48x128x96xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<48x128x96xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<48x128x96xf32>) -> tensor<48x128x96xf32>
  %c = linalg.batch_matmul
      ins(%a, %b : tensor<48x128x64xf32>, tensor<48x64x96xf32>)
      outs(%init : tensor<48x128x96xf32>) -> tensor<48x128x96xf32>
  return %c : tensor<48x128x96xf32>
}

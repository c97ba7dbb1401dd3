// An f64 sum of prime length.
func.func @main(%x: tensor<2000003xf64>) -> tensor<f64> {
  %neutral = arith.constant 0.0 : f64
  %empty = tensor.empty() : tensor<f64>
  %init = linalg.fill ins(%neutral : f64) outs(%empty : tensor<f64>) -> tensor<f64>
  %result = linalg.reduce { arith.addf }
      ins(%x : tensor<2000003xf64>) outs(%init : tensor<f64>) dimensions = [0]
  return %result : tensor<f64>
}

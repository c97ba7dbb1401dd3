// A square matmul in f64.
func.func @main(%a: tensor<768x768xf64>, %b: tensor<768x768xf64>) -> tensor<768x768xf64> {
  %zero = arith.constant 0.0 : f64
  %empty = tensor.empty() : tensor<768x768xf64>
  %init = linalg.fill ins(%zero : f64) outs(%empty : tensor<768x768xf64>) -> tensor<768x768xf64>
  %c = linalg.matmul
      ins(%a, %b : tensor<768x768xf64>, tensor<768x768xf64>)
      outs(%init : tensor<768x768xf64>) -> tensor<768x768xf64>
  return %c : tensor<768x768xf64>
}

// A matmul whose three extents are prime, so no tile divides them.
func.func @main(%a: tensor<509x1021xf32>, %b: tensor<1021x761xf32>) -> tensor<509x761xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<509x761xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<509x761xf32>) -> tensor<509x761xf32>
  %c = linalg.matmul
      ins(%a, %b : tensor<509x1021xf32>, tensor<1021x761xf32>)
      outs(%init : tensor<509x761xf32>) -> tensor<509x761xf32>
  return %c : tensor<509x761xf32>
}

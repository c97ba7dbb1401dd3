// A matmul with a tiny result and a long prime K.
func.func @main(%a: tensor<7x100003xf32>, %b: tensor<100003x24xf32>) -> tensor<7x24xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<7x24xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<7x24xf32>) -> tensor<7x24xf32>
  %c = linalg.matmul
      ins(%a, %b : tensor<7x100003xf32>, tensor<100003x24xf32>)
      outs(%init : tensor<7x24xf32>) -> tensor<7x24xf32>
  return %c : tensor<7x24xf32>
}

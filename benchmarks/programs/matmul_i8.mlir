// A matmul of signed bytes, accumulated in i32.
func.func @main(%a: tensor<512x1024xi8>, %b: tensor<1024x768xi8>) -> tensor<512x768xi32> {
  %zero = arith.constant 0 : i32
  %empty = tensor.empty() : tensor<512x768xi32>
  %init = linalg.fill ins(%zero : i32) outs(%empty : tensor<512x768xi32>) -> tensor<512x768xi32>
  %c = linalg.matmul
      ins(%a, %b : tensor<512x1024xi8>, tensor<1024x768xi8>)
      outs(%init : tensor<512x768xi32>) -> tensor<512x768xi32>
  return %c : tensor<512x768xi32>
}

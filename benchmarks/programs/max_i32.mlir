// The largest of a prime number of signed integers.
func.func @main(%x: tensor<4000037xi32>) -> tensor<i32> {
  %neutral = arith.constant -2147483648 : i32
  %empty = tensor.empty() : tensor<i32>
  %init = linalg.fill ins(%neutral : i32) outs(%empty : tensor<i32>) -> tensor<i32>
  %result = linalg.reduce { arith.maxsi }
      ins(%x : tensor<4000037xi32>) outs(%init : tensor<i32>) dimensions = [0]
  return %result : tensor<i32>
}

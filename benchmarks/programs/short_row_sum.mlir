// Sums of rows that are shorter than a vector register.
func.func @main(%x: tensor<200003x13xf32>) -> tensor<200003xf32> {
  %neutral = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<200003xf32>
  %init = linalg.fill ins(%neutral : f32) outs(%empty : tensor<200003xf32>) -> tensor<200003xf32>
  %result = linalg.reduce { arith.addf }
      ins(%x : tensor<200003x13xf32>) outs(%init : tensor<200003xf32>) dimensions = [1]
  return %result : tensor<200003xf32>
}

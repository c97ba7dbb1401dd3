// A matrix product with a long inner loop and a small result: the case for split-K. The split is a
// batch of four shorter products, and then a sum over the batch.
//
// Split: reorders rounding
// Try: splitred split ops/matmul.mlir --ratio 4 --verify
func.func @main(%a: tensor<4x64xf32>, %b: tensor<64x6xf32>) -> tensor<4x6xf32> {
  %c_start = arith.constant 0.0 : f32
  %c_empty = tensor.empty() : tensor<4x6xf32>
  %c_init = linalg.fill ins(%c_start : f32) outs(%c_empty : tensor<4x6xf32>) -> tensor<4x6xf32>
  %c = linalg.matmul ins(%a, %b : tensor<4x64xf32>, tensor<64x6xf32>)
      outs(%c_init : tensor<4x6xf32>) -> tensor<4x6xf32>
  return %c : tensor<4x6xf32>
}

// The smallest example: the sum of twelve numbers and an initial value.
//
// Split: reorders rounding
// Try: splitred split ops/sum.mlir --ratio 3 --verify
func.func @main(%x: tensor<12xf32>, %init: tensor<f32>) -> tensor<f32> {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<12xf32>) outs(%init : tensor<f32>) dimensions = [0]
  return %sum : tensor<f32>
}

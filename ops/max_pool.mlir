// The maximum of each 4x4 window, with stride 2. The window operand is never read: it only gives
// the reduction loops their extents.
//
// Split: bit-exact
// Try: splitred split ops/max_pool.mlir --ratio 2 --verify
func.func @main(%image: tensor<1x8x8x2xf32>) -> tensor<1x3x3x2xf32> {
  %window = tensor.empty() : tensor<4x4xf32>
  %y_start = arith.constant 0xFF800000 : f32
  %y_empty = tensor.empty() : tensor<1x3x3x2xf32>
  %y_init = linalg.fill ins(%y_start : f32)
      outs(%y_empty : tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  %y = linalg.pooling_nhwc_max {strides = dense<2> : tensor<2xi64>}
      ins(%image, %window : tensor<1x8x8x2xf32>, tensor<4x4xf32>)
      outs(%y_init : tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  return %y : tensor<1x3x3x2xf32>
}

// A 3x3 convolution. It has three reduction loops: d4 and d5 over the window, and d6 over the input
// channels. The longest is split unless --dim picks another.
//
// Split: reorders rounding
// Try: splitred split ops/conv.mlir --ratio 3 --dim 4 --verify
func.func @main(%image: tensor<1x6x6x8xf32>, %filter: tensor<3x3x8x2xf32>) -> tensor<1x4x4x2xf32> {
  %y_start = arith.constant 0.0 : f32
  %y_empty = tensor.empty() : tensor<1x4x4x2xf32>
  %y_init = linalg.fill ins(%y_start : f32)
      outs(%y_empty : tensor<1x4x4x2xf32>) -> tensor<1x4x4x2xf32>
  %y = linalg.conv_2d_nhwc_hwcf
      ins(%image, %filter : tensor<1x6x6x8xf32>, tensor<3x3x8x2xf32>)
      outs(%y_init : tensor<1x4x4x2xf32>) -> tensor<1x4x4x2xf32>
  return %y : tensor<1x4x4x2xf32>
}

// A 3x3 convolution without padding: NCHW images, FCHW filters.
func.func @main(%images: tensor<4x64x58x58xf32>, %filters: tensor<64x64x3x3xf32>)
    -> tensor<4x64x56x56xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<4x64x56x56xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<4x64x56x56xf32>) -> tensor<4x64x56x56xf32>
  %result = linalg.conv_2d_nchw_fchw
      {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>}
      ins(%images, %filters : tensor<4x64x58x58xf32>, tensor<64x64x3x3xf32>)
      outs(%init : tensor<4x64x56x56xf32>) -> tensor<4x64x56x56xf32>
  return %result : tensor<4x64x56x56xf32>
}

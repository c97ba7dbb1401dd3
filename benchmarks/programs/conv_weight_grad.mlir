// The gradient of a 3x3 convolution's HWCF filters, from NHWC images and NHWF output gradients.
func.func @main(%images: tensor<16x34x34x32xf32>, %grads: tensor<16x32x32x64xf32>)
    -> tensor<3x3x32x64xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<3x3x32x64xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<3x3x32x64xf32>) -> tensor<3x3x32x64xf32>
  %result = linalg.generic {
      indexing_maps = [affine_map<(p, q, c, f, n, h, w) -> (n, h + p, w + q, c)>,
                       affine_map<(p, q, c, f, n, h, w) -> (n, h, w, f)>,
                       affine_map<(p, q, c, f, n, h, w) -> (p, q, c, f)>],
      iterator_types = ["parallel", "parallel", "parallel", "parallel",
                        "reduction", "reduction", "reduction"]}
      ins(%images, %grads : tensor<16x34x34x32xf32>, tensor<16x32x32x64xf32>)
      outs(%init : tensor<3x3x32x64xf32>) {
  ^bb0(%pixel: f32, %grad: f32, %acc: f32):
    %product = arith.mulf %pixel, %grad : f32
    %sum = arith.addf %acc, %product : f32
    linalg.yield %sum : f32
  } -> tensor<3x3x32x64xf32>
  return %result : tensor<3x3x32x64xf32>
}

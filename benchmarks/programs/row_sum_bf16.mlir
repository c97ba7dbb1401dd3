// Row sums of a bf16 matrix, accumulated in f32.
func.func @main(%x: tensor<1009x4099xbf16>) -> tensor<1009xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<1009xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<1009xf32>) -> tensor<1009xf32>
  %sums = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<1009x4099xbf16>) outs(%init : tensor<1009xf32>) {
  ^bb0(%in: bf16, %acc: f32):
    %wide = arith.extf %in : bf16 to f32
    %sum = arith.addf %acc, %wide : f32
    linalg.yield %sum : f32
  } -> tensor<1009xf32>
  return %sums : tensor<1009xf32>
}

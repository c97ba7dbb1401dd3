// The L2 norm of each row.
#same = affine_map<(i) -> (i)>
func.func @main(%x: tensor<4001x1031xf32>) -> tensor<4001xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<4001xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<4001xf32>) -> tensor<4001xf32>
  %squares = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4001x1031xf32>) outs(%init : tensor<4001xf32>) {
  ^bb0(%in: f32, %acc: f32):
    %square = arith.mulf %in, %in : f32
    %sum = arith.addf %acc, %square : f32
    linalg.yield %sum : f32
  } -> tensor<4001xf32>
  %norms = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
      ins(%squares : tensor<4001xf32>) outs(%empty : tensor<4001xf32>) {
  ^bb0(%in: f32, %out: f32):
    %root = math.sqrt %in : f32
    linalg.yield %root : f32
  } -> tensor<4001xf32>
  return %norms : tensor<4001xf32>
}

// A matmul with both operands stored transposed: km,nk->mn.
func.func @main(%a: tensor<896x640xf32>, %b: tensor<768x896xf32>) -> tensor<640x768xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<640x768xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<640x768xf32>) -> tensor<640x768xf32>
  %c = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (n, k)>,
                       affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<896x640xf32>, tensor<768x896xf32>)
      outs(%init : tensor<640x768xf32>) -> tensor<640x768xf32>
  return %c : tensor<640x768xf32>
}

// A recurrent cell. The state passes through tanh at every step, so the effect of a run of steps
// cannot be summarised in a few numbers, and the loop cannot be split.
//
// Refused: order-dependent
// Try: splitred explain ops/tanh_cell.mlir
func.func @main(%x: tensor<4x16xf32>) -> tensor<4xf32> {
  %state_start = arith.constant 0.0 : f32
  %state_empty = tensor.empty() : tensor<4xf32>
  %state_init = linalg.fill ins(%state_start : f32)
      outs(%state_empty : tensor<4xf32>) -> tensor<4xf32>
  %r = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>,
                       affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x16xf32>)
      outs(%state_init : tensor<4xf32>) {
  ^bb0(%v: f32, %state: f32):
    %sum = arith.addf %state, %v : f32
    %next = math.tanh %sum : f32
    linalg.yield %next : f32
  } -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// A scan: a reduction with one more output, which gets the state after each step. Its split sums
// each run, carries the total from run to run, and then scans each run from its true start.
//
// Split: reorders rounding
// Order: needed
// Try: splitred split ops/prefix_sum.mlir --chunk 8 --verify
func.func @main(%x: tensor<4x64xf32>) -> (tensor<4xf32>, tensor<4x64xf32>) {
  %total_start = arith.constant 0.0 : f32
  %total_empty = tensor.empty() : tensor<4xf32>
  %total_init = linalg.fill ins(%total_start : f32)
      outs(%total_empty : tensor<4xf32>) -> tensor<4xf32>
  %trace = tensor.empty() : tensor<4x64xf32>
  %r:2 = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>,
                       affine_map<(i, k) -> (i)>,
                       affine_map<(i, k) -> (i, k)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x64xf32>)
      outs(%total_init, %trace : tensor<4xf32>, tensor<4x64xf32>) {
  ^bb0(%v: f32, %total: f32, %unread: f32):
    %next = arith.addf %total, %v : f32
    linalg.yield %next, %next : f32, f32
  } -> (tensor<4xf32>, tensor<4x64xf32>)
  return %r#0, %r#1 : tensor<4xf32>, tensor<4x64xf32>
}

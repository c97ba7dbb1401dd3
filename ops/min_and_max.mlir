// The range of each row, in one pass. The two results are independent, so each gets its own neutral
// element and merge.
//
// Split: bit-exact
// Try: splitred split ops/min_and_max.mlir --ratio 4 --verify
func.func @main(%x: tensor<4x24xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %low_start = arith.constant 0x7F800000 : f32
  %low_empty = tensor.empty() : tensor<4xf32>
  %low_init = linalg.fill ins(%low_start : f32) outs(%low_empty : tensor<4xf32>) -> tensor<4xf32>
  %high_start = arith.constant 0xFF800000 : f32
  %high_empty = tensor.empty() : tensor<4xf32>
  %high_init = linalg.fill ins(%high_start : f32) outs(%high_empty : tensor<4xf32>) -> tensor<4xf32>
  %r:2 = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>,
                       affine_map<(i, k) -> (i)>,
                       affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x24xf32>)
      outs(%low_init, %high_init : tensor<4xf32>, tensor<4xf32>) {
  ^bb0(%v: f32, %low: f32, %high: f32):
    %lower = arith.minimumf %low, %v : f32
    %higher = arith.maximumf %high, %v : f32
    linalg.yield %lower, %higher : f32, f32
  } -> (tensor<4xf32>, tensor<4xf32>)
  return %r#0, %r#1 : tensor<4xf32>, tensor<4xf32>
}

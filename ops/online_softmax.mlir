// Softmax's maximum and denominator in one pass: whenever the maximum rises, the sum so far is
// scaled down. The merge scales two partial sums to their common maximum.
//
// Split: reorders rounding
// Try: splitred split ops/online_softmax.mlir --ratio 4 --verify
func.func @main(%scores: tensor<4x24xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %top_start = arith.constant 0xFF800000 : f32
  %top_empty = tensor.empty() : tensor<4xf32>
  %top_init = linalg.fill ins(%top_start : f32) outs(%top_empty : tensor<4xf32>) -> tensor<4xf32>
  %total_start = arith.constant 0.0 : f32
  %total_empty = tensor.empty() : tensor<4xf32>
  %total_init = linalg.fill ins(%total_start : f32)
      outs(%total_empty : tensor<4xf32>) -> tensor<4xf32>
  %r:2 = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>,
                       affine_map<(i, k) -> (i)>,
                       affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%scores : tensor<4x24xf32>)
      outs(%top_init, %total_init : tensor<4xf32>, tensor<4xf32>) {
  ^bb0(%score: f32, %top: f32, %total: f32):
    %next_top = arith.maximumf %top, %score : f32
    %drop = arith.subf %top, %next_top : f32
    %decay = math.exp %drop : f32
    %gap = arith.subf %score, %next_top : f32
    %weight = math.exp %gap : f32
    %kept_total = arith.mulf %total, %decay : f32
    %next_total = arith.addf %kept_total, %weight : f32
    linalg.yield %next_top, %next_total : f32, f32
  } -> (tensor<4xf32>, tensor<4xf32>)
  return %r#0, %r#1 : tensor<4xf32>, tensor<4xf32>
}

// One query's attention over 32 keys: softmax(scores) times values, in one pass. The weighted sum
// is scaled along with the denominator. Splitting the keys gives flash decoding.
//
// Split: reorders rounding
// Try: splitred split ops/attention.mlir --chunk 8 --verify
func.func @main(%scores: tensor<32xf32>, %values: tensor<32x4xf32>) -> tensor<4xf32> {
  %top_start = arith.constant 0xFF800000 : f32
  %top_empty = tensor.empty() : tensor<4xf32>
  %top_init = linalg.fill ins(%top_start : f32) outs(%top_empty : tensor<4xf32>) -> tensor<4xf32>
  %total_start = arith.constant 0.0 : f32
  %total_empty = tensor.empty() : tensor<4xf32>
  %total_init = linalg.fill ins(%total_start : f32)
      outs(%total_empty : tensor<4xf32>) -> tensor<4xf32>
  %mix_start = arith.constant 0.0 : f32
  %mix_empty = tensor.empty() : tensor<4xf32>
  %mix_init = linalg.fill ins(%mix_start : f32) outs(%mix_empty : tensor<4xf32>) -> tensor<4xf32>
  %r:3 = linalg.generic {
      indexing_maps = [affine_map<(d, key) -> (key)>,
                       affine_map<(d, key) -> (key, d)>,
                       affine_map<(d, key) -> (d)>,
                       affine_map<(d, key) -> (d)>,
                       affine_map<(d, key) -> (d)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%scores, %values : tensor<32xf32>, tensor<32x4xf32>)
      outs(%top_init, %total_init, %mix_init : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  ^bb0(%score: f32, %value: f32, %top: f32, %total: f32, %mix: f32):
    %next_top = arith.maximumf %top, %score : f32
    %drop = arith.subf %top, %next_top : f32
    %decay = math.exp %drop : f32
    %gap = arith.subf %score, %next_top : f32
    %weight = math.exp %gap : f32
    %kept_total = arith.mulf %total, %decay : f32
    %next_total = arith.addf %kept_total, %weight : f32
    %kept_mix = arith.mulf %mix, %decay : f32
    %share = arith.mulf %weight, %value : f32
    %next_mix = arith.addf %kept_mix, %share : f32
    linalg.yield %next_top, %next_total, %next_mix : f32, f32, f32
  } -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>)
  %out = arith.divf %r#2, %r#1 : tensor<4xf32>
  return %out : tensor<4xf32>
}

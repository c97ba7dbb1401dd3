// The maximum of each row and its first position; NaN never wins. Strided partials meet the
// elements out of order, so the merge breaks ties by each winner's original position.
//
// Split: bit-exact
// Try: splitred split ops/argmax_first.mlir --ratio 4 --inner-parallel --verify
func.func @main(%x: tensor<4x18xf32>) -> (tensor<4xf32>, tensor<4xi32>) {
  %top_start = arith.constant 0xFF800000 : f32
  %top_empty = tensor.empty() : tensor<4xf32>
  %top_init = linalg.fill ins(%top_start : f32) outs(%top_empty : tensor<4xf32>) -> tensor<4xf32>
  %at_start = arith.constant 0 : i32
  %at_empty = tensor.empty() : tensor<4xi32>
  %at_init = linalg.fill ins(%at_start : i32) outs(%at_empty : tensor<4xi32>) -> tensor<4xi32>
  %r:2 = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>,
                       affine_map<(i, k) -> (i)>,
                       affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x18xf32>)
      outs(%top_init, %at_init : tensor<4xf32>, tensor<4xi32>) {
  ^bb0(%v: f32, %top: f32, %at: i32):
    %k = linalg.index 1 : index
    %here = arith.index_cast %k : index to i32
    %wins = arith.cmpf ogt, %v, %top : f32
    %next_top = arith.select %wins, %v, %top : f32
    %next_at = arith.select %wins, %here, %at : i32
    linalg.yield %next_top, %next_at : f32, i32
  } -> (tensor<4xf32>, tensor<4xi32>)
  return %r#0, %r#1 : tensor<4xf32>, tensor<4xi32>
}

// The two largest elements. Two such states merge when one is fed through the body as elements.
//
// Split: bit-exact
// Try: splitred split ops/top_two.mlir --ratio 4 --inner-parallel --verify
func.func @main(%x: tensor<4x64xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %first_start = arith.constant 0xFF800000 : f32
  %first_empty = tensor.empty() : tensor<4xf32>
  %first_init = linalg.fill ins(%first_start : f32)
      outs(%first_empty : tensor<4xf32>) -> tensor<4xf32>
  %second_start = arith.constant 0xFF800000 : f32
  %second_empty = tensor.empty() : tensor<4xf32>
  %second_init = linalg.fill ins(%second_start : f32)
      outs(%second_empty : tensor<4xf32>) -> tensor<4xf32>
  %r:2 = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>,
                       affine_map<(i, k) -> (i)>,
                       affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x64xf32>)
      outs(%first_init, %second_init : tensor<4xf32>, tensor<4xf32>) {
  ^bb0(%v: f32, %first: f32, %second: f32):
    %next_first = arith.maximumf %first, %v : f32
    %loser = arith.minimumf %first, %v : f32
    %next_second = arith.maximumf %second, %loser : f32
    linalg.yield %next_first, %next_second : f32, f32
  } -> (tensor<4xf32>, tensor<4xf32>)
  return %r#0, %r#1 : tensor<4xf32>, tensor<4xf32>
}

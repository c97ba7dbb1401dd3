// Count, mean and the sum of squared deviations of each row, by Welford's update. The three depend
// on one another, so partials merge by Chan's formula and not by this body.
//
// Split: reorders rounding
// Try: splitred split ops/welford.mlir --ratio 4 --verify
func.func @main(%x: tensor<4x26xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %count_start = arith.constant 0.0 : f32
  %count_empty = tensor.empty() : tensor<4xf32>
  %count_init = linalg.fill ins(%count_start : f32)
      outs(%count_empty : tensor<4xf32>) -> tensor<4xf32>
  %mean_start = arith.constant 0.0 : f32
  %mean_empty = tensor.empty() : tensor<4xf32>
  %mean_init = linalg.fill ins(%mean_start : f32) outs(%mean_empty : tensor<4xf32>) -> tensor<4xf32>
  %m2_start = arith.constant 0.0 : f32
  %m2_empty = tensor.empty() : tensor<4xf32>
  %m2_init = linalg.fill ins(%m2_start : f32) outs(%m2_empty : tensor<4xf32>) -> tensor<4xf32>
  %r:3 = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>,
                       affine_map<(i, k) -> (i)>,
                       affine_map<(i, k) -> (i)>,
                       affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x26xf32>)
      outs(%count_init, %mean_init, %m2_init : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  ^bb0(%v: f32, %count: f32, %mean: f32, %m2: f32):
    %one = arith.constant 1.0 : f32
    %next_count = arith.addf %count, %one : f32
    %before = arith.subf %v, %mean : f32
    %shift = arith.divf %before, %next_count : f32
    %next_mean = arith.addf %mean, %shift : f32
    %after = arith.subf %v, %next_mean : f32
    %spread = arith.mulf %before, %after : f32
    %next_m2 = arith.addf %m2, %spread : f32
    linalg.yield %next_count, %next_mean, %next_m2 : f32, f32, f32
  } -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>)
  return %r#0, %r#1, %r#2 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}

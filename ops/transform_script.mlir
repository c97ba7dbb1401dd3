// A matrix product that brings its own schedule, in MLIR's transform dialect: four contiguous
// partials, as for threads, and each of those in eight strided ones, as for vector lanes.
//
// Split: reorders rounding
// Try: splitred opt ops/transform_script.mlir
func.func @main(%a: tensor<2x128xf32>, %b: tensor<128x3xf32>) -> tensor<2x3xf32> {
  %c_start = arith.constant 0.0 : f32
  %c_empty = tensor.empty() : tensor<2x3xf32>
  %c_init = linalg.fill ins(%c_start : f32) outs(%c_empty : tensor<2x3xf32>) -> tensor<2x3xf32>
  %c = linalg.matmul ins(%a, %b : tensor<2x128xf32>, tensor<128x3xf32>)
      outs(%c_init : tensor<2x3xf32>) -> tensor<2x3xf32>
  return %c : tensor<2x3xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %matmul = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %empty, %fill, %partial, %merge = transform.structured.split_reduction %matmul
        {split_factor = 4} : (!op) -> (!op, !op, !op, !op)
    %lanes:4 = transform.structured.split_reduction %partial
        {split_factor = 8, insert_split_dimension = 3, inner_parallel}
        : (!op) -> (!op, !op, !op, !op)
    transform.yield
  }
}

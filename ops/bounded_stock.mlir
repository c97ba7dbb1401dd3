// A sum that is clamped to 0 ... 5 after each step. A run of such steps is one sum and one clamp.
//
// Split: bit-exact
// Order: needed
// Try: splitred split ops/bounded_stock.mlir --ratio 4 --verify
func.func @main(%x: tensor<4x64xi32>) -> tensor<4xi32> {
  %stock_start = arith.constant 2 : i32
  %stock_empty = tensor.empty() : tensor<4xi32>
  %stock_init = linalg.fill ins(%stock_start : i32)
      outs(%stock_empty : tensor<4xi32>) -> tensor<4xi32>
  %r = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>,
                       affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x64xi32>)
      outs(%stock_init : tensor<4xi32>) {
  ^bb0(%v: i32, %stock: i32):
    %none = arith.constant 0 : i32
    %full = arith.constant 5 : i32
    %sum = arith.addi %stock, %v : i32
    %floored = arith.maxsi %sum, %none : i32
    %next = arith.minsi %floored, %full : i32
    linalg.yield %next : i32
  } -> tensor<4xi32>
  return %r : tensor<4xi32>
}

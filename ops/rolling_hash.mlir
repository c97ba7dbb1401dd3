// A polynomial hash, h = 31 * h + v. Integers wrap, so the recurrence is exact and needs no guard.
//
// Split: bit-exact
// Order: needed
// Try: splitred split ops/rolling_hash.mlir --chunk 8 --verify
func.func @main(%x: tensor<4x64xi32>) -> tensor<4xi32> {
  %hash_start = arith.constant 7 : i32
  %hash_empty = tensor.empty() : tensor<4xi32>
  %hash_init = linalg.fill ins(%hash_start : i32)
      outs(%hash_empty : tensor<4xi32>) -> tensor<4xi32>
  %r = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>,
                       affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x64xi32>)
      outs(%hash_init : tensor<4xi32>) {
  ^bb0(%v: i32, %hash: i32):
    %base = arith.constant 31 : i32
    %shifted = arith.muli %hash, %base : i32
    %next = arith.addi %shifted, %v : i32
    linalg.yield %next : i32
  } -> tensor<4xi32>
  return %r : tensor<4xi32>
}

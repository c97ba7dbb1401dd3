// A matrix times a vector, with both extents known only at run time. The split computes the sizes
// of the partials and of the tail; either may be empty.
//
// Split: reorders rounding
// Try: splitred split ops/dynamic_extent.mlir --ratio 4 --verify
func.func @main(%a: tensor<?x?xf32>, %x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %a, %c0 : tensor<?x?xf32>
  %y_start = arith.constant 0.0 : f32
  %y_empty = tensor.empty(%rows) : tensor<?xf32>
  %y_init = linalg.fill ins(%y_start : f32) outs(%y_empty : tensor<?xf32>) -> tensor<?xf32>
  %y = linalg.matvec ins(%a, %x : tensor<?x?xf32>, tensor<?xf32>)
      outs(%y_init : tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

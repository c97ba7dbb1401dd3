// Three steps of x = A x, as in power iteration. The product inside the loop is split where it
// stands, and the loop stays as it was.
//
// Split: reorders rounding
// Try: splitred split ops/loop_nest.mlir --ratio 2 --verify
func.func @main(%a: tensor<8x8xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y_start = arith.constant 0.0 : f32
  %y_empty = tensor.empty() : tensor<8xf32>
  %y_init = linalg.fill ins(%y_start : f32) outs(%y_empty : tensor<8xf32>) -> tensor<8xf32>
  %end = scf.for %step = %c0 to %c3 step %c1 iter_args(%x = %start) -> (tensor<8xf32>) {
    %y = linalg.matvec ins(%a, %x : tensor<8x8xf32>, tensor<8xf32>)
        outs(%y_init : tensor<8xf32>) -> tensor<8xf32>
    scf.yield %y : tensor<8xf32>
  }
  return %end : tensor<8xf32>
}

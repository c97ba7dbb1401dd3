// A sum in bf16, which has eight bits of precision: counting ones, it sticks at 256. With
// --partial-type f32 the partials and their merge are wide, and the result is rounded once.
//
// Split: reorders rounding
// Try: splitred split ops/bf16_sum.mlir --ratio 4 --partial-type f32 --verify
func.func @main(%x: tensor<2048xbf16>) -> tensor<bf16> {
  %sum_start = arith.constant 0.0 : bf16
  %sum_empty = tensor.empty() : tensor<bf16>
  %sum_init = linalg.fill ins(%sum_start : bf16) outs(%sum_empty : tensor<bf16>) -> tensor<bf16>
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<2048xbf16>)
      outs(%sum_init : tensor<bf16>) dimensions = [0]
  return %sum : tensor<bf16>
}

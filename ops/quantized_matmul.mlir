// Eight-bit operands summed in 32 bits. Integer addition wraps alike in any order, so no bit
// changes. In the scaling form the operands keep their shapes, and only their indexing maps change.
//
// Split: bit-exact
// Try: splitred split ops/quantized_matmul.mlir --chunk 16 --verify
func.func @main(%a: tensor<3x48xi8>, %b: tensor<48x5xi8>) -> tensor<3x5xi32> {
  %c_start = arith.constant 0 : i32
  %c_empty = tensor.empty() : tensor<3x5xi32>
  %c_init = linalg.fill ins(%c_start : i32) outs(%c_empty : tensor<3x5xi32>) -> tensor<3x5xi32>
  %c = linalg.matmul ins(%a, %b : tensor<3x48xi8>, tensor<48x5xi8>)
      outs(%c_init : tensor<3x5xi32>) -> tensor<3x5xi32>
  return %c : tensor<3x5xi32>
}

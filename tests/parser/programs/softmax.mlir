!t = tensor<2x?x3xf32>
func.func @main(%x: !t) -> !t {
  // The names that its expansion would like are taken.
  %max = arith.negf %x : !t
  %sum = linalg.softmax dimension(1) ins(%max : !t) outs(%x : !t) -> !t
  return %sum : !t
}

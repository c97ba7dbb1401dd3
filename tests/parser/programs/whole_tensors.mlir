!f = tensor<?x3xf32>
!n = tensor<5xi8>
func.func @main(%a: !f, %b: !f, %n: !n, %m: !n, %c: i1)
    -> (!f, !f, tensor<?x3xi32>, !n, tensor<5xi1>, !n, !n) {
  %less = arith.cmpf olt, %a, %b : !f
  %size = math.absf %a : !f
  %each = arith.select %less, %size, %b : tensor<?x3xi1>, !f
  %whole = arith.select %c, %a, %b : !f
  %rounded = arith.fptosi %a : !f to tensor<?x3xi32>
  %sum:2 = arith.addui_extended %n, %m : !n, tensor<5xi1>
  %low, %high = arith.mului_extended %n, %m : !n
  return %each, %whole, %rounded, %sum#0, %sum#1, %low, %high
      : !f, !f, tensor<?x3xi32>, !n, tensor<5xi1>, !n, !n
}

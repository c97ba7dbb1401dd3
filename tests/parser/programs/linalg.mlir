#km = affine_map<(m, n, k) -> (k, m)>
#kn = affine_map<(m, n, k) -> (k, n)>
#mn = affine_map<(m, n, k) -> (m, n)>
!bytes = tensor<3x3xi8>
!square = tensor<3x3xi32>
!row = tensor<3xi32>
func.func @main(%p: !bytes, %a: !square, %v: !row, %image: tensor<1x9x2xi32>,
    %filter: tensor<2x2x3xi32>, %start: tensor<1x3x3xi32>)
    -> (!square, !square, !row, !row, !row, tensor<1x3x3xi32>) {
  %0 = linalg.matmul indexing_maps = [#km, #kn, #mn]
      {cast = #linalg.type_fn<cast_unsigned>, test.tag = 7 : i8}
      ins(%p, %p : !bytes, !bytes) outs(%a : !square) -> !square
  %1 = linalg.contract indexing_maps = [#kn, #km, #mn]
      ins(%0, %p : !square, !bytes) outs(%a : !square) -> !square
  %2 = linalg.transpose ins(%1 : !square) outs(%a : !square) permutation = [1, 0]
  %3 = linalg.broadcast ins(%v : !row) outs(%a : !square) dimensions = [0] {test.a}
  %4 = linalg.elementwise kind=#linalg.elementwise_kind<sub>
      ins(%2, %3 : !square, !square) outs(%a : !square) -> !square
  %5 = linalg.map { arith.subi {overflowFlags = #arith.overflow<nsw>} }
      ins(%4, %a : !square, !square) outs(%a : !square)
  %6 = linalg.map ins(%5 : !square) outs(%a : !square) (%x: i32, %old: i32) {
    %i = linalg.index 1 : index
    %n = arith.index_cast %i : index to i32
    %y = arith.muli %x, %n : i32
    linalg.yield %y : i32
  }
  %7 = linalg.reduce { arith.subi } ins(%6 : !square) outs(%v : !row) dimensions = [0]
  %8:2 = linalg.reduce ins(%5, %a : !square, !square) outs(%v, %7 : !row, !row) dimensions = [1]
    (%x: i32, %y: i32, %sum: i32, %max: i32) {
      %s = arith.addi %sum, %x : i32
      %t = arith.maxsi %max, %y : i32
      linalg.yield %s, %t : i32, i32
    }
  %9 = linalg.conv_1d_nwc_wcf {dilations = dense<3> : tensor<1xi64>, strides = dense<[2]> : vector<1xi64>}
      ins(%image, %filter : tensor<1x9x2xi32>, tensor<2x2x3xi32>)
      outs(%start : tensor<1x3x3xi32>) -> tensor<1x3x3xi32>
  return %0, %6, %7, %8#0, %8#1, %9 : !square, !square, !row, !row, !row, tensor<1x3x3xi32>
}

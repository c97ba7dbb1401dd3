!grid = tensor<4x6xi32>
!tile = tensor<1x2xi32>
func.func @main(%a: !grid, %b: tensor<6x6xi32>, %c: i1) -> (!grid, !grid, i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %four = arith.constant 4 : i32
  %true = arith.constant true
  %c6 = arith.constant 6 : index
  cf.assert %true, "never \22fails\22\n"
  %total = scf.for unsigned %i = %zero to %four step %one iter_args(%sum = %zero) -> i32 : i32 {
    %next = scf.if %c -> i32 {
      %t = arith.addi %sum, %i : i32
      scf.yield %t : i32
    } else {
      %t = arith.subi %sum, %i : i32
      scf.yield %t : i32
    }
    scf.yield %next : i32
  } {test.a}
  scf.if %c {
    scf.for %i = %c6 to %c6 step %c6 {
    }
  }
  scf.forall (%i) in (2) {
  }
  %tiled:2 = scf.forall (%i, %j) = (1, 0) to (4, %c6) step (1, 2)
      shared_outs(%out = %a, %seen = %a) -> (!grid, !grid) {
    %row = tensor.extract_slice %a[%i, 0] [1, 6] [1, 1] : !grid to tensor<1x6xi32>
    %columns = tensor.extract_slice %b[0, %j] [6, 2] [1, 1] : tensor<6x6xi32> to tensor<6x2xi32>
    %init = tensor.extract_slice %out[%i, %j] [1, 2] [1, 1] : !grid to !tile
    // One tile of the product.
    %part = linalg.matmul ins(%row, %columns : tensor<1x6xi32>, tensor<6x2xi32>)
        outs(%init : !tile) -> !tile
    %mark = tensor.splat %one : tensor<1x1xi32>
    %other = tensor.splat %four : tensor<1x1xi32>
    %k = affine.apply affine_map<(j) -> (j + 1)>(%j)
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %mark into %seen[%i, %j] [1, 1] [1, 1]
          : tensor<1x1xi32> into !grid
      tensor.parallel_insert_slice %part into %out[%i, %j] [1, 2] [1, 1] : !tile into !grid
      tensor.parallel_insert_slice %other into %seen[%i, %k] [1, 1] [1, 1]
          : tensor<1x1xi32> into !grid
    }
  } {test.b}
  return %tiled#0, %tiled#1, %total : !grid, !grid, i32
}

// Ops that the IR builds from others.
func.func @main(%a: tensor<2x?xi32>, %b: tensor<2x3xi32>, %x: i32, %y: i32)
    -> (tensor<5x?xi32>, tensor<3x?xi32>, tensor<2x?xi32>, tensor<4x3xi32>, tensor<2x2xi32>,
        tensor<i32>, tensor<?x3xi32>, tensor<?x2xindex>) {
  %c2 = arith.constant 2 : index
  %framed = tensor.pad %a low[1, %c2] high[2, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %x : i32
  } : tensor<2x?xi32> to tensor<5x?xi32>
  %graded = tensor.pad %b nofold low[0, 1] high[1, %c2] {
  ^bb0(%i: index, %j: index):
    %place = affine.apply affine_map<(i, j) -> (i * 100 + j)>(%i, %j)
    %value = arith.index_cast %place : index to i32
    tensor.yield %value : i32
  } {test.a} : tensor<2x3xi32> to tensor<3x?xi32>
  %wide = tensor.concat dim(1) %a, %b, %a
      : (tensor<2x?xi32>, tensor<2x3xi32>, tensor<2x?xi32>) -> tensor<2x?xi32>
  %tall = tensor.concat dim(0) %b, %b : (tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<4x3xi32>
  %square = tensor.from_elements %x, %y, %y, %y : tensor<2x2xi32>
  %single = tensor.from_elements %y : tensor<i32>
  %same = tensor.splat %x[%c2] : tensor<?x3xi32>
  %table = tensor.generate %c2 {
  ^bb0(%i: index, %j: index):
    %step = arith.subi %i, %j : index
    tensor.yield %step : index
  } : tensor<?x2xindex>
  return %framed, %graded, %wide, %tall, %square, %single, %same, %table
      : tensor<5x?xi32>, tensor<3x?xi32>, tensor<2x?xi32>, tensor<4x3xi32>, tensor<2x2xi32>,
        tensor<i32>, tensor<?x3xi32>, tensor<?x2xindex>
}

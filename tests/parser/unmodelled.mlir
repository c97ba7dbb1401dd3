// Valid MLIR that splitred carries through, around five reductions.
#set = affine_set<(d0)[s0] : (d0 - 1 >= 0, s0 - d0 >= 0, d0 <= 8)>
#sparse = #sparse_tensor.encoding<{map = (d0) -> (d0 : compressed)}>
memref.global "private" constant @table : memref<2xi32> = dense<[1, 2]>
func.func @types(%m: memref<4xf32, strided<[?], offset: ?>>, %o: memref<f32>, %u: tensor<*xf32>,
    %s: tensor<4xf32, #sparse>, %q: tensor<4xf128>, %r: tensor<f128>, %v: vector<[4]x2xf32>,
    %x: f32, %t: tensor<f32>) -> f32 {
  %c0 = arith.constant 0 : index
  %wide = arith.constant 340282366920938463463374607431768211455 : i128
  %few = arith.constant sparse<[[1]], [2.0]> : tensor<4xf32>
  %less = arith.cmpf olt, %v, %v : vector<[4]x2xf32>
  %either = arith.select %less, %v, %v : vector<[4]x2xi1>, vector<[4]x2xf32>
  %down = arith.truncf %x downward : f32 to f16
  %n = tensor.dim %u, %c0 : tensor<*xf32>
  %known = tensor.cast %u : tensor<*xf32> to tensor<?xf32>
  %cropped = tensor.pad %few low[-1] high[0] {
  ^bb0(%i: index):
    tensor.yield %x : f32
  } : tensor<4xf32> to tensor<3xf32>
  linalg.reduce { arith.addf } ins(%m : memref<4xf32, strided<[?], offset: ?>>)
      outs(%o : memref<f32>) dimensions = [0]
  %0 = linalg.dot ins(%s, %few : tensor<4xf32, #sparse>, tensor<4xf32>)
      outs(%t : tensor<f32>) -> tensor<f32>
  %1 = linalg.dot ins(%q, %q : tensor<4xf128>, tensor<4xf128>) outs(%r : tensor<f128>) -> tensor<f128>
  %2 = memref.load %o[] : memref<f32>
  return %2 : f32
}
func.func @regions(%v: tensor<4xf32>, %t: tensor<f32>, %n: index, %c: i1) -> tensor<f32> {
  %0 = affine.for %i = 0 to %n iter_args(%acc = %t) -> tensor<f32> {
    affine.if #set(%i)[%n] {
      vector.print %i : index
    }
    %1 = linalg.dot ins(%v, %v : tensor<4xf32>, tensor<4xf32>) outs(%acc : tensor<f32>) -> tensor<f32>
    affine.yield %1 : tensor<f32>
  }
  %2:2 = scf.while (%a = %0, %b = %c) : (tensor<f32>, i1) -> (tensor<f32>, i1) {
    scf.condition(%b) %a, %b : tensor<f32>, i1
  } do {
  ^bb0(%a: tensor<f32>, %b: i1):
    scf.yield %a, %b : tensor<f32>, i1
  }
  cf.cond_br %2#1, ^again(%2#0 : tensor<f32>), ^done
^again(%start: tensor<f32>):
  %3 = linalg.reduce { arith.mulf } ins(%v : tensor<4xf32>) outs(%start : tensor<f32>) dimensions = [0]
  return %3 : tensor<f32>
^done:
  cf.br ^again(%t : tensor<f32>)
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %0 = transform.structured.match ops{["linalg.dot"]} in %root
        : (!transform.any_op) -> !transform.any_op
    %1:4 = transform.structured.split_reduction %0 {split_factor = 2, inner_parallel}
        : (!transform.any_op)
        -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}

func.func @main() -> (f32, f64, i8, i1, tensor<2x2xf32>, tensor<3xi16>, tensor<10xi1>, tensor<3xi1>,
    tensor<2xcomplex<f32>>, tensor<2x3xf16>, tensor<3xi32>, tensor<2xi32>, tensor<2xi32>, f32) {
  %bits = arith.constant 0xFF800000 : f32
  %tiny = arith.constant -4.9E-324 : f64
  %wraps = arith.constant {test.a} 200 : i8
  %true = arith.constant true
  %list = arith.constant dense<[[1.0, -0.0], [0x7F800000, 1.e-3]]> : tensor<2x2xf32>
  %hex = arith.constant dense<"0x0100FFFF0080"> : tensor<3xi16>
  %packed = arith.constant dense<"0x0502"> : tensor<10xi1>
  %flags = arith.constant dense<[true, false, true]> : tensor<3xi1>
  %pairs = arith.constant dense<[(1.0, -2.0), (3.5, 4.0)]> : tensor<2xcomplex<f32>>
  %splat = arith.constant dense<0.1> : tensor<2x3xf16>
  %hex_splat = arith.constant dense<"0x07000000"> : tensor<3xi32>
  %none = arith.constant dense<> : tensor<0x4xf32>
  %narrow = arith.constant dense<"0x0500FF0100F0"> : tensor<2xi17>
  %wide = arith.extsi %narrow : tensor<2xi17> to tensor<2xi32>
  %weights = arith.constant dense_resource<layer_0.weight> : tensor<2xi32>
  %z = complex.constant [1.5 : f32, -2.0 : f32] : complex<f32>
  %im = complex.im %z : complex<f32>
  return %bits, %tiny, %wraps, %true, %list, %hex, %packed, %flags, %pairs, %splat, %hex_splat,
      %wide, %weights, %im : f32, f64, i8, i1, tensor<2x2xf32>, tensor<3xi16>, tensor<10xi1>,
      tensor<3xi1>, tensor<2xcomplex<f32>>, tensor<2x3xf16>, tensor<3xi32>, tensor<2xi32>,
      tensor<2xi32>, f32
}

{-#
  dialect_resources: {
    builtin: {
      layer_0.weight: "0x0400000001000000FEFFFFFF"
    }
  }
#-}

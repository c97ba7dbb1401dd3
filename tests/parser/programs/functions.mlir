// Aliases, locations, attributes, calls and result groups.
#here = loc("model.py":3:4)
#rows = affine_map<(i, k) -> (i)>
#traits = {indexing_maps = [affine_map<(i, k) -> (i, k)>, #rows, #rows],
           iterator_types = ["parallel", "reduction"], doc = "a \"sum\" // and a max"}
!matrix = tensor<3 x 4 x f32>
!vector = tensor<3xf32>

module @outer attributes {test.list = [1, -2.5 : f32, "a}", @a::@b, unit, (i32) -> f32]} {
  func.func private @declared(i32 {test.a}, f32) -> (f32 {test.b}) attributes {test.c}

  func.func private @"sum and max"(%m: !matrix {test.d = 1} loc(#here), %v: !vector)
      -> (!vector {test.e}, !vector) {
    %half = arith.constant 0.5 : f32 loc(fused[#here, "other.py":1:2])
    %r:2 = linalg.generic #traits ins(%m : !matrix) outs(%v, %v : !vector, !vector)
        attrs = {test.tag = "mine"} {
    ^entry(%x: f32 loc(unknown), %sum: f32, %max: f32):
      %scaled = arith.mulf %x, %half : f32  // captured
      %s = arith.addf %sum, %scaled : f32
      %t = arith.maximumf %max, %x : f32
      linalg.yield %s, %t : f32, f32
    } -> (!vector, !vector) loc(#later)
    func.return %r, %r#1 : !vector, !vector
  }

  func.func public @main(%a.b-c$: !matrix, %0: !vector) -> (!vector, !vector) {
    %sum, %max = call @"sum and max"(%a.b-c$, %0) : (!matrix, !vector) -> (!vector, !vector)
    return %max#0, %sum : !vector, tensor<3xf32>
  }
}
#later = loc(callsite(#here at "model.py":9:1))

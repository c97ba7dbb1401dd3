#tile = affine_map<(d0)[s0] -> (d0 * 2 + s0, 4)>
func.func @main(%x: f32, %y: f32, %n: i32, %i: index)
    -> (f32, f16, i8, i32, i1, f32, f32, index, index, i1) {
  %one = arith.constant 1 : i32
  %0 = arith.addf %x, %y fastmath<nnan, ninf> {test.a} : f32
  %1 = arith.mulf %0, %y fastmath<fast> : f32
  %2 = arith.cmpf olt, %x, %y fastmath<none> : f32
  %3 = arith.select %2, %1, %x : f32
  %4 = arith.truncf %3 to_nearest_even : f32 to f16
  %5 = arith.addi %n, %one overflow<nsw> : i32
  %6 = arith.trunci %5 overflow<nsw> : i32 to i8
  %7 = arith.divsi %n, %one exact : i32
  %8 = arith.cmpi "uge", %5, %7 : i32
  %two = arith.constant 2 : i32
  %9 = math.fpowi %x, %two : f32, i32
  %z = complex.create %9, %y : complex<f32>
  %w = complex.mul %z, %z : complex<f32>
  %10 = complex.re %w : complex<f32>
  %11 = math.fma %x, %y, %10 : f32
  %12 = affine.min #tile(%i)[%i]
  %13 = affine.max affine_map<(i) -> (-i, i ceildiv 2 - 1)>(%12) {test.b}
  %14 = affine.apply affine_map<()[n] -> ((n + 7) mod 3)>()[%13]
  %15 = math.isnan %x {fastmath = #arith<fastmath<nsz>>} : f32
  return %3, %4, %6, %7, %8, %10, %11, %13, %14, %15
      : f32, f16, i8, i32, i1, f32, f32, index, index, i1
}

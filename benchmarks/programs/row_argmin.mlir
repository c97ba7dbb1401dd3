// The place of each row's minimum, by NumPy's rule: the first NaN, or else the first of a tie.
#row = affine_map<(i, k) -> (i)>
func.func @main(%x: tensor<1021x4093xf32>) -> tensor<1021xi32> {
  %inf = arith.constant 0x7F800000 : f32
  %zero = arith.constant 0 : i32
  %no_values = tensor.empty() : tensor<1021xf32>
  %no_places = tensor.empty() : tensor<1021xi32>
  %values = linalg.fill ins(%inf : f32) outs(%no_values : tensor<1021xf32>) -> tensor<1021xf32>
  %places = linalg.fill ins(%zero : i32) outs(%no_places : tensor<1021xi32>) -> tensor<1021xi32>
  %minima:2 = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i, k)>, #row, #row],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<1021x4093xf32>) outs(%values, %places : tensor<1021xf32>, tensor<1021xi32>) {
  ^bb0(%in: f32, %best: f32, %best_place: i32):
    %k = linalg.index 1 : index
    %place = arith.index_cast %k : index to i32
    %less = arith.cmpf olt, %best, %in : f32
    %nan = arith.cmpf une, %best, %best : f32
    %keep = arith.ori %less, %nan : i1
    %equal = arith.cmpf oeq, %best, %in : f32
    %earlier = arith.cmpi slt, %best_place, %place : i32
    %wins_tie = arith.andi %equal, %earlier : i1
    %keep_place = arith.ori %keep, %wins_tie : i1
    %next = arith.select %keep, %best, %in : f32
    %next_place = arith.select %keep_place, %best_place, %place : i32
    linalg.yield %next, %next_place : f32, i32
  } -> (tensor<1021xf32>, tensor<1021xi32>)
  return %minima#1 : tensor<1021xi32>
}

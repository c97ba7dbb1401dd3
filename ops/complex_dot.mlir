// The inner product of two complex vectors, with the first one conjugated.
//
// Split: reorders rounding
// Try: splitred split ops/complex_dot.mlir --ratio 4 --verify
func.func @main(%x: tensor<20xcomplex<f32>>, %y: tensor<20xcomplex<f32>>) -> tensor<complex<f32>> {
  %dot_start = complex.constant [0.0 : f32, 0.0 : f32] : complex<f32>
  %dot_empty = tensor.empty() : tensor<complex<f32>>
  %dot_init = linalg.fill ins(%dot_start : complex<f32>)
      outs(%dot_empty : tensor<complex<f32>>) -> tensor<complex<f32>>
  %r = linalg.generic {
      indexing_maps = [affine_map<(k) -> (k)>,
                       affine_map<(k) -> (k)>,
                       affine_map<(k) -> ()>],
      iterator_types = ["reduction"]}
      ins(%x, %y : tensor<20xcomplex<f32>>, tensor<20xcomplex<f32>>)
      outs(%dot_init : tensor<complex<f32>>) {
  ^bb0(%u: complex<f32>, %v: complex<f32>, %dot: complex<f32>):
    %conjugate = complex.conj %u : complex<f32>
    %product = complex.mul %conjugate, %v : complex<f32>
    %next = complex.add %dot, %product : complex<f32>
    linalg.yield %next : complex<f32>
  } -> tensor<complex<f32>>
  return %r : tensor<complex<f32>>
}

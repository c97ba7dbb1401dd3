func.func @main(%a: tensor<4x?xf32>, %x: f32)
    -> (tensor<4x?xf32>, tensor<?x2x?xf32>, tensor<?xf32>, index, tensor<2x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %a, %c1 : tensor<4x?xf32>
  %rank = tensor.rank %a : tensor<4x?xf32>
  %corner = tensor.extract %a[%c1, %c0] : tensor<4x?xf32>
  %copy = bufferization.alloc_tensor() copy(%a) : tensor<4x?xf32>
  %poked = tensor.insert %corner into %copy[%c0, %c1] : tensor<4x?xf32>
  %column = tensor.extract_slice %poked[0, %c1] [2, 1] [2, 1] : tensor<4x?xf32> to tensor<2xf32>
  %moved = tensor.insert_slice %column into %poked[%c1, 0] [2, 1] [%c1, 1] {test.a}
      : tensor<2xf32> into tensor<4x?xf32>
  %loose = tensor.cast %moved : tensor<4x?xf32> to tensor<?x?xf32>
  %folded = tensor.expand_shape %loose [[0, 1], [2]] output_shape [2, 2, %n]
      : tensor<?x?xf32> into tensor<?x2x?xf32>
  %flat = tensor.collapse_shape %moved [[0, 1]] : tensor<4x?xf32> into tensor<?xf32>
  %room = bufferization.alloc_tensor(%n) : tensor<2x?xf32>
  %full = linalg.fill ins(%x : f32) outs(%room : tensor<2x?xf32>) -> tensor<2x?xf32>
  return %moved, %folded, %flat, %rank, %full
      : tensor<4x?xf32>, tensor<?x2x?xf32>, tensor<?xf32>, index, tensor<2x?xf32>
}

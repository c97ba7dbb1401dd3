; Binds a kernel to arrays of a new shape. It describes them for `splitred_call`, and evaluates the
; kernel's `Formulas`, which would take Python longer than a small kernel runs.
;
; Its tuple holds the arguments, a table, and the words to fill: the description, and then the
; values. It returns 0, or -1 if the kernel cannot serve these arrays. A table's words are:
;
;   the kernel's address, the number of arguments, NumPy's array type,
;   the position of the first value among the words, and the number of steps;
;   for each argument, its rank and the bytes of an element;
;   for each step, an operation and two operands.

define internal void @put(ptr %base, i64 %n, i64 %word) alwaysinline nounwind {
  %at = getelementptr i64, ptr %base, i64 %n
  store i64 %word, ptr %at
  ret void
}

; Its inputs are its extents, and then its strides as `element_strides` gives them.
define internal void @describe(ptr %array, i64 %rank, i64 %itemsize, ptr %words, ptr %inputs) nounwind {
start:
  %type = call i64 @word(ptr %array, i64 $TYPE, i64 0)
  %dtype = call i64 @word(ptr %array, i64 $DESCR, i64 0)
  call void @put(ptr %words, i64 0, i64 %type)
  call void @put(ptr %words, i64 1, i64 %dtype)
  call void @put(ptr %words, i64 2, i64 %rank)
  %extents = call ptr @pointer(ptr %array, i64 $DIMENSIONS, i64 0)
  %strides = call ptr @pointer(ptr %array, i64 $STRIDES, i64 0)
  %axes = getelementptr i64, ptr %words, i64 3
  br label %next
next:
  %left = phi i64 [%rank, %start], [%axis, %note]
  %span = phi i64 [1, %start], [%span.next, %note]
  %is.done = icmp eq i64 %left, 0
  br i1 %is.done, label %done, label %note
note:
  %axis = sub i64 %left, 1
  %stride.at = add i64 %axis, %rank
  %extent = call i64 @word(ptr %extents, i64 0, i64 %axis)
  %bytes = call i64 @word(ptr %strides, i64 0, i64 %axis)
  call void @put(ptr %axes, i64 %axis, i64 %extent)
  call void @put(ptr %axes, i64 %stride.at, i64 %bytes)
  %elements = sdiv i64 %bytes, %itemsize
  %is.single = icmp eq i64 %extent, 1
  %stride = select i1 %is.single, i64 %span, i64 %elements
  call void @put(ptr %inputs, i64 %axis, i64 %extent)
  call void @put(ptr %inputs, i64 %stride.at, i64 %stride)
  %distance = call i64 @llvm.abs(i64 %stride, i1 false)
  %span.next = mul i64 %distance, %extent
  br label %next
done:
  ret void
}

; The operations are numbered as in `OPERATIONS`. One that fails gives a value out of range.
define internal i64 @evaluated(ptr %step, ptr %values) nounwind {
start:
  %operation = call i64 @word(ptr %step, i64 0, i64 0)
  %left = call i64 @word(ptr %step, i64 0, i64 1)
  %right = call i64 @word(ptr %step, i64 0, i64 2)
  %is.constant = icmp eq i64 %operation, 0
  br i1 %is.constant, label %constant, label %binary
constant:
  ret i64 %left
binary:
  %a = call i64 @word(ptr %values, i64 0, i64 %left)
  %b = call i64 @word(ptr %values, i64 0, i64 %right)
  switch i64 %operation, label %require [
    i64 1, label %add  i64 2, label %multiply  i64 3, label %check  i64 4, label %min  i64 5, label %max
  ]
add:
  %sum = call i64 @llvm.sadd.sat(i64 %a, i64 %b)
  ret i64 %sum
multiply:
  %product = call i64 @llvm.smul.fix.sat(i64 %a, i64 %b, i32 0)
  ret i64 %product
check:
  %is.positive = icmp sgt i64 %b, 0
  br i1 %is.positive, label %divide, label %fail
divide:
  %sign = ashr i64 %a, 63
  %flipped = xor i64 %a, %sign
  %truncated = udiv i64 %flipped, %b
  %quotient = xor i64 %truncated, %sign
  ret i64 %quotient
min:
  %least = call i64 @llvm.smin(i64 %a, i64 %b)
  ret i64 %least
max:
  %most = call i64 @llvm.smax(i64 %a, i64 %b)
  ret i64 %most
require:
  %holds = icmp sge i64 %a, 0
  br i1 %holds, label %max, label %fail
fail:
  ret i64 $LIMIT
}

define ptr @python_bind(ptr %self, ptr %tuple) nounwind {
  %status = call i64 @splitred_bind(ptr %tuple)
  %object = call ptr @returned(i64 %status)
  ret ptr %object
}

define internal i64 @splitred_bind(ptr %tuple) nounwind {
start:
  %count = call i64 @PyTuple_Size(ptr %tuple)
  %given = sub i64 %count, 2
  %table.array = call ptr @pointer(ptr %tuple, i64 $ITEMS, i64 %given)
  %table = call ptr @pointer(ptr %table.array, i64 $DATA, i64 0)
  %last = sub i64 %count, 1
  %words.array = call ptr @pointer(ptr %tuple, i64 $ITEMS, i64 %last)
  %header = call ptr @pointer(ptr %words.array, i64 $DATA, i64 0)
  %kernel = call i64 @word(ptr %table, i64 0, i64 0)
  %arguments = call i64 @word(ptr %table, i64 0, i64 1)
  %type.wanted = call i64 @word(ptr %table, i64 0, i64 2)
  %values.at = call i64 @word(ptr %table, i64 0, i64 3)
  %steps = call i64 @word(ptr %table, i64 0, i64 4)
  call void @put(ptr %header, i64 0, i64 %kernel)
  call void @put(ptr %header, i64 1, i64 %arguments)
  %first.words = getelementptr i64, ptr %header, i64 2
  %first.wanted = getelementptr i64, ptr %table, i64 5
  %values = getelementptr i64, ptr %header, i64 %values.at
  %same.count = icmp eq i64 %given, %arguments
  br i1 %same.count, label %item, label %mismatch
item:
  %n = phi i64 [0, %start], [%n.next, %note]
  %wanted = phi ptr [%first.wanted, %start], [%wanted.next, %note]
  %words = phi ptr [%first.words, %start], [%words.next, %note]
  %inputs = phi ptr [%values, %start], [%inputs.next, %note]
  %is.last = icmp eq i64 %n, %arguments
  br i1 %is.last, label %step, label %object
object:
  %array = call ptr @pointer(ptr %tuple, i64 $ITEMS, i64 %n)
  %type = call i64 @word(ptr %array, i64 $TYPE, i64 0)
  %is.array = icmp eq i64 %type, %type.wanted
  br i1 %is.array, label %shaped, label %mismatch
shaped:
  %rank = call i64 @rank(ptr %array)
  %rank.wanted = call i64 @word(ptr %wanted, i64 0, i64 0)
  %same.rank = icmp eq i64 %rank, %rank.wanted
  br i1 %same.rank, label %note, label %mismatch
note:
  %itemsize = call i64 @word(ptr %wanted, i64 0, i64 1)
  call void @describe(ptr %array, i64 %rank, i64 %itemsize, ptr %words, ptr %inputs)
  %n.next = add i64 %n, 1
  %wanted.next = getelementptr i64, ptr %wanted, i64 2
  %words.next = getelementptr [2 x i64], ptr %words, i64 %rank, i64 3
  %inputs.next = getelementptr [2 x i64], ptr %inputs, i64 %rank
  br label %item
step:
  %k = phi i64 [0, %item], [%k.next, %evaluate]
  %is.done = icmp eq i64 %k, %steps
  br i1 %is.done, label %done, label %evaluate
evaluate:
  %own = getelementptr [3 x i64], ptr %wanted, i64 %k
  %value = call i64 @evaluated(ptr %own, ptr %values)
  call void @put(ptr %inputs, i64 %k, i64 %value)
  %k.next = add i64 %k, 1
  %magnitude = call i64 @llvm.abs(i64 %value, i1 false)
  %is.in.range = icmp ult i64 %magnitude, $LIMIT
  br i1 %is.in.range, label %step, label %mismatch
done:
  ret i64 0
mismatch:
  ret i64 -1
}

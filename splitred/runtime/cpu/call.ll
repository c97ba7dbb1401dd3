; The function that Python calls. It checks the arguments, and runs a kernel without the GIL, in
; IEEE's floating-point mode. It returns what the kernel does, or -1 if an argument does not fit.
;
; Its tuple holds the arguments, more arrays that need no check, and last an array of words: the
; kernel's address, the number of arguments, and for each its type, its dtype, its rank, its
; extents and its strides.

declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i64 @PyTuple_Size(ptr)
declare ptr @PyErr_Occurred()
declare ptr @PyLong_FromLongLong(i64)

; For Python. If a signal handler has left an exception, such as KeyboardInterrupt, it is raised.
define internal ptr @returned(i64 %status) nounwind {
  %error = call ptr @PyErr_Occurred()
  %is.clear = icmp eq ptr %error, null
  br i1 %is.clear, label %clear, label %raised
clear:
  %object = call ptr @PyLong_FromLongLong(i64 %status)
  ret ptr %object
raised:
  ret ptr null
}

define ptr @python_call(ptr %self, ptr %tuple) nounwind {
  %status = call i64 @splitred_call(ptr %tuple)
  %object = call ptr @returned(i64 %status)
  ret ptr %object
}

define internal i64 @word(ptr %base, i64 %bytes, i64 %n) alwaysinline nounwind {
  %first = getelementptr i8, ptr %base, i64 %bytes
  %at = getelementptr i64, ptr %first, i64 %n
  %word = load i64, ptr %at
  ret i64 %word
}

define internal ptr @pointer(ptr %base, i64 %bytes, i64 %n) alwaysinline nounwind {
  %first = getelementptr i8, ptr %base, i64 %bytes
  %at = getelementptr ptr, ptr %first, i64 %n
  %pointer = load ptr, ptr %at
  ret ptr %pointer
}

define internal i64 @rank(ptr %array) alwaysinline nounwind {
  %at = getelementptr i8, ptr %array, i64 $ND
  %narrow = load i32, ptr %at
  %rank = sext i32 %narrow to i64
  ret i64 %rank
}

; The words after those that describe this object, or null if they do not.
define internal ptr @described(ptr %array, ptr %words) nounwind {
start:
  %type = call i64 @word(ptr %array, i64 $TYPE, i64 0)
  %type.wanted = call i64 @word(ptr %words, i64 0, i64 0)
  %is.array = icmp eq i64 %type, %type.wanted
  br i1 %is.array, label %elements, label %differs
elements:
  %dtype = call i64 @word(ptr %array, i64 $DESCR, i64 0)
  %dtype.wanted = call i64 @word(ptr %words, i64 0, i64 1)
  %rank = call i64 @rank(ptr %array)
  %rank.wanted = call i64 @word(ptr %words, i64 0, i64 2)
  %same.dtype = icmp eq i64 %dtype, %dtype.wanted
  %same.rank = icmp eq i64 %rank, %rank.wanted
  %same.kind = and i1 %same.dtype, %same.rank
  %extents = call ptr @pointer(ptr %array, i64 $DIMENSIONS, i64 0)
  %strides = call ptr @pointer(ptr %array, i64 $STRIDES, i64 0)
  %axes = getelementptr i64, ptr %words, i64 3
  br i1 %same.kind, label %next, label %differs
next:
  %axis = phi i64 [0, %elements], [%axis.next, %compare]
  %own = getelementptr i64, ptr %axes, i64 %axis
  %is.done = icmp eq i64 %axis, %rank
  br i1 %is.done, label %fits, label %compare
compare:
  %extent = call i64 @word(ptr %extents, i64 0, i64 %axis)
  %stride = call i64 @word(ptr %strides, i64 0, i64 %axis)
  %extent.wanted = call i64 @word(ptr %own, i64 0, i64 0)
  %stride.wanted = call i64 @word(ptr %own, i64 0, i64 %rank)
  %same.extent = icmp eq i64 %extent, %extent.wanted
  %same.stride = icmp eq i64 %stride, %stride.wanted
  %same.axis = and i1 %same.extent, %same.stride
  %axis.next = add i64 %axis, 1
  br i1 %same.axis, label %next, label %differs
fits:
  %end = getelementptr i64, ptr %own, i64 %rank
  ret ptr %end
differs:
  ret ptr null
}

define internal i64 @splitred_call(ptr %tuple) nounwind {
start:
  %mode = alloca i64
  %count = call i64 @PyTuple_Size(ptr %tuple)
  %table = alloca ptr, i64 %count
  %last = sub i64 %count, 1
  %description = call ptr @pointer(ptr %tuple, i64 $ITEMS, i64 %last)
  %header = call ptr @pointer(ptr %description, i64 $DATA, i64 0)
  %kernel = call ptr @pointer(ptr %header, i64 0, i64 0)
  %arguments = call i64 @word(ptr %header, i64 0, i64 1)
  %first.words = getelementptr i64, ptr %header, i64 2
  br label %item
item:
  %n = phi i64 [0, %start], [%n.next, %note]
  %words = phi ptr [%first.words, %start], [%words.next, %note]
  %array = call ptr @pointer(ptr %tuple, i64 $ITEMS, i64 %n)
  %is.argument = icmp ult i64 %n, %arguments
  br i1 %is.argument, label %check, label %note
check:
  %rest = call ptr @described(ptr %array, ptr %words)
  %is.wrong = icmp eq ptr %rest, null
  br i1 %is.wrong, label %mismatch, label %note
note:
  %words.next = phi ptr [%words, %item], [%rest, %check]
  %data = call ptr @pointer(ptr %array, i64 $DATA, i64 0)
  %slot = getelementptr ptr, ptr %table, i64 %n
  store ptr %data, ptr %slot
  %n.next = add i64 %n, 1
  %is.last = icmp eq i64 %n.next, %count
  br i1 %is.last, label %run, label %item
run:
  %thread = call ptr @PyEval_SaveThread()  ; the tuple keeps every array alive
  $SET_IEEE
  %failed = call i64 %kernel(ptr %table)
  $RESTORE
  call void @PyEval_RestoreThread(ptr %thread)
  ret i64 %failed
mismatch:
  ret i64 -1
}

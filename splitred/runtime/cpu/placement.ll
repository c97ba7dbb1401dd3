; Which core a thread is on, and how it gets off it. Only Linux tells; `support.py` stands in elsewhere.

declare i32 @sched_getcpu()
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @sched_setaffinity(i32, i64, ptr)

define internal i32 @current.core() nounwind {
  %core = call i32 @sched_getcpu()
  ret i32 %core
}

; Linux wakes a thread on its waker's core if all the others look busy, as they do while OpenBLAS's
; threads spin after a matmul, and it leaves the two there. Barring that core for a moment moves
; this thread. If it is the only one allowed, the call fails and changes nothing.
define internal void @leave(i32 %core) nounwind {
start:
  %allowed = alloca [128 x i8], align 8  ; a `cpu_set_t`
  %ours = call i32 @current.core()
  %is.there = icmp eq i32 %ours, %core
  %is.listed = icmp ult i32 %core, 1024
  %must.go = and i1 %is.there, %is.listed
  br i1 %must.go, label %ask, label %done
ask:
  %error = call i32 @sched_getaffinity(i32 0, i64 128, ptr %allowed)
  %is.known = icmp eq i32 %error, 0
  br i1 %is.known, label %move, label %done
move:
  %word = lshr i32 %core, 6
  %word.at = getelementptr i64, ptr %allowed, i32 %word
  %with = load i64, ptr %word.at
  %wide = zext i32 %core to i64
  %place = and i64 %wide, 63
  %bit = shl i64 1, %place
  %others = xor i64 %bit, -1
  %without = and i64 %with, %others
  store i64 %without, ptr %word.at
  call i32 @sched_setaffinity(i32 0, i64 128, ptr %allowed)
  store i64 %with, ptr %word.at
  call i32 @sched_setaffinity(i32 0, i64 128, ptr %allowed)
  br label %done
done:
  ret void
}

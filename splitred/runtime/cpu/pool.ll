; The thread pool, and the check for Ctrl-C. `support.py` fills in the constants and the spin hint.
;
; The caller of a job works on it too, and never waits for a worker that has not joined, so a
; sleeping or descheduled worker costs only its help. Each participant starts on its own range of
; tasks, which keeps its data in its cache from call to call, and then takes from the others'.

%Range = type { i64, i64, [112 x i8] }  ; next task and end, on cache lines of their own
%Sleeper = type { i64, [120 x i8] }  ; whether the worker is asleep, and its condition variable
%Job = type { ptr, ptr, i64, i64 }  ; task, frame, participants, poll mask
%Frame = type { ptr, i64, i64, i64 }  ; a call's table, status, "interrupted" flag, next check

@ranges = internal global [$MAX_THREADS x %Range] zeroinitializer, align 128
@sleepers = internal global [$MAX_THREADS x %Sleeper] zeroinitializer, align 128
; Bits 32 up count jobs, and bit 31 is set while workers may join. Bits 16 to 30 hold the number
; of participants, and the low 16 count the workers inside.
@gate = internal global i64 0, align 128
@job = internal global %Job zeroinitializer, align 128
@busy = internal global i64 0, align 128
@workers = internal global i64 0
@main.thread = internal global i64 0, align 128
@cores = internal global i64 0
@callers.core = internal global i32 0, align 128
@workers.core = internal global i32 0, align 128
@mutex = internal global [128 x i8] zeroinitializer, align 128

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i64 @pthread_self()
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)
declare i32 @sched_yield()
declare i32 @clock_gettime(i32, ptr)
declare i32 @PyGILState_Ensure()
declare i32 @PyErr_CheckSignals()
declare void @PyGILState_Release(i32)

; At start, and in a forked child, where no worker has survived.
define void @splitred_reset(i64 %main.thread, i64 %cores) nounwind {
  store i64 %cores, ptr @cores
  store i64 0, ptr @gate
  store i64 0, ptr @busy
  store i64 0, ptr @workers
  store i64 %main.thread, ptr @main.thread
  call i32 @pthread_mutex_init(ptr @mutex, ptr null)
  ret void
}

define internal i1 @is.interrupted(ptr %frame) nounwind {
  %flag.at = getelementptr %Frame, ptr %frame, i64 0, i32 2
  %flag = load atomic i64, ptr %flag.at monotonic, align 8
  %is.set = icmp ne i64 %flag, 0
  ret i1 %is.set
}

; Whether the call must stop. Python runs signal handlers on its main thread alone, so only that
; thread takes the GIL, now and then. An exception stays set until the kernel has returned.
define zeroext i1 @splitred_poll(ptr %frame) nounwind {
start:
  %time = alloca [2 x i64]
  %was.stopped = call i1 @is.interrupted(ptr %frame)
  br i1 %was.stopped, label %stop, label %identify
identify:
  %self = call i64 @pthread_self()
  %main = load i64, ptr @main.thread
  %is.main = icmp eq i64 %self, %main
  br i1 %is.main, label %clock, label %resume
clock:
  call i32 @clock_gettime(i32 $CLOCK, ptr %time)
  %seconds = load i64, ptr %time
  %rest.at = getelementptr i64, ptr %time, i64 1
  %rest = load i64, ptr %rest.at
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %rest
  %due.at = getelementptr %Frame, ptr %frame, i64 0, i32 3
  %due = load i64, ptr %due.at
  %is.due = icmp uge i64 %now, %due
  br i1 %is.due, label %postpone, label %resume
postpone:
  %later = add i64 %now, $SIGNAL_NANOSECONDS
  store i64 %later, ptr %due.at
  %is.first = icmp eq i64 %due, 0
  br i1 %is.first, label %resume, label %check
check:
  %state = call i32 @PyGILState_Ensure()
  %error = call i32 @PyErr_CheckSignals()
  call void @PyGILState_Release(i32 %state)
  %has.raised = icmp ne i32 %error, 0
  br i1 %has.raised, label %interrupt, label %resume
interrupt:
  %flag.at = getelementptr %Frame, ptr %frame, i64 0, i32 2
  store atomic i64 1, ptr %flag.at monotonic, align 8
  br label %stop
stop:
  ret i1 true
resume:
  ret i1 false
}

; Polls once in every `mask + 1` counts.
define internal i1 @poll.masked(ptr %frame, i64 %count, i64 %mask) nounwind {
  %phase = and i64 %count, %mask
  %is.due = icmp eq i64 %phase, %mask
  br i1 %is.due, label %poll, label %resume
poll:
  %must.stop = call i1 @splitred_poll(ptr %frame)
  ret i1 %must.stop
resume:
  ret i1 false
}

define internal i1 @is.crowded() nounwind {
  %workers = load atomic i64, ptr @workers monotonic, align 8
  %cores = load i64, ptr @cores
  %is.crowded = icmp uge i64 %workers, %cores
  ret i1 %is.crowded
}

; Whether this thread may be sharing its core with another of ours. The caller asks about the last
; worker to have joined, and a worker about the caller.
define internal i1 @is.in.the.way(ptr %other) nounwind {
  %ours = call i32 @current.core()
  %theirs = load atomic i32, ptr %other monotonic, align 4
  %is.shared = icmp eq i32 %ours, %theirs
  %is.crowded = call i1 @is.crowded()
  %is.either = or i1 %is.shared, %is.crowded
  ret i1 %is.either
}

; One turn of a spin. Now and then it yields, in case the thread that it waits for needs this core.
; Only then: to another library's spinning thread, such as OpenBLAS's, it would lose a whole slice.
define internal void @relax(i64 %turn, ptr %other) nounwind {
  $PAUSE
  %phase = and i64 %turn, 63
  %is.due = icmp eq i64 %phase, 63
  br i1 %is.due, label %look, label %done
look:
  %must.yield = call i1 @is.in.the.way(ptr %other)
  br i1 %must.yield, label %yield, label %done
yield:
  call i32 @sched_yield()
  br label %done
done:
  ret void
}

define internal void @work(i64 %id) nounwind {
start:
  %job = load %Job, ptr @job
  %task = extractvalue %Job %job, 0
  %frame = extractvalue %Job %job, 1
  %count = extractvalue %Job %job, 2
  %mask = extractvalue %Job %job, 3
  br label %range
range:
  %visited = phi i64 [0, %start], [%visited.next, %exhausted]
  %earlier = phi i64 [0, %start], [%finished, %exhausted]
  %unwrapped = add i64 %id, %visited
  %owner = urem i64 %unwrapped, %count
  %next = getelementptr %Range, ptr @ranges, i64 %owner, i32 0
  %end.at = getelementptr %Range, ptr @ranges, i64 %owner, i32 1
  %end = load i64, ptr %end.at
  br label %claim
claim:
  %finished = phi i64 [%earlier, %range], [%finished.next, %run]
  %mine = atomicrmw add ptr %next, i64 1 monotonic
  %is.left = icmp ult i64 %mine, %end
  br i1 %is.left, label %run, label %exhausted
run:
  call void %task(ptr %frame, i64 %mine, i64 %id)
  %finished.next = add i64 %finished, 1
  %must.stop = call i1 @poll.masked(ptr %frame, i64 %finished, i64 %mask)
  br i1 %must.stop, label %done, label %claim
exhausted:
  %visited.next = add i64 %visited, 1
  %is.more = icmp ult i64 %visited.next, %count
  br i1 %is.more, label %range, label %done
done:
  ret void
}

; Whether the gate shows a job, later than the one seen, that worker `id` is a participant of.
define internal i1 @is.wanted(i64 %gate, i64 %seen, i64 %id) nounwind {
  %job = lshr i64 %gate, 32
  %is.new = icmp ne i64 %job, %seen
  %shifted = lshr i64 %gate, 16
  %participants = and i64 %shifted, u0x7fff
  %is.among = icmp ult i64 %id, %participants
  %is.both = and i1 %is.new, %is.among
  ret i1 %is.both
}

; A worker leaves the caller's core, if there are enough cores.
define internal void @make.way() nounwind {
start:
  %is.crowded = call i1 @is.crowded()
  br i1 %is.crowded, label %done, label %move
move:
  %core = load atomic i32, ptr @callers.core monotonic, align 4
  call void @leave(i32 %core)
  br label %done
done:
  ret void
}

; A worker inherits the floating-point mode of the kernel that hired it, which is IEEE's.
define internal ptr @worker(ptr %argument) nounwind {
start:
  %id = ptrtoint ptr %argument to i64
  %asleep = getelementptr %Sleeper, ptr @sleepers, i64 %id, i32 0
  %wakeup = getelementptr %Sleeper, ptr @sleepers, i64 %id, i32 1
  br label %idle
idle:
  %seen = phi i64 [0, %start], [%job, %arrived], [%job, %inside]
  br label %spin
spin:
  %turn = phi i64 [0, %idle], [%turn.next, %wait], [0, %woken], [0, %join]
  %gate = load atomic i64, ptr @gate acquire, align 8
  %is.wanted = call i1 @is.wanted(i64 %gate, i64 %seen, i64 %id)
  br i1 %is.wanted, label %arrived, label %wait
wait:
  call void @relax(i64 %turn, ptr @callers.core)
  %turn.next = add i64 %turn, 1
  %is.patient = icmp ult i64 %turn.next, $SPINS
  br i1 %is.patient, label %spin, label %doze
doze:
  call i32 @pthread_mutex_lock(ptr @mutex)
  store atomic i64 1, ptr %asleep seq_cst, align 8
  br label %recheck
recheck:
  %gate.now = load atomic i64, ptr @gate seq_cst, align 8
  %is.wanted.now = call i1 @is.wanted(i64 %gate.now, i64 %seen, i64 %id)
  br i1 %is.wanted.now, label %woken, label %sleep
sleep:
  call i32 @pthread_cond_wait(ptr %wakeup, ptr @mutex)
  br label %recheck
woken:
  store atomic i64 0, ptr %asleep seq_cst, align 8
  call i32 @pthread_mutex_unlock(ptr @mutex)
  br label %spin
arrived:
  call void @make.way()
  %job = lshr i64 %gate, 32
  %open = and i64 %gate, u0x80000000
  %is.open = icmp ne i64 %open, 0
  br i1 %is.open, label %join, label %idle
join:
  %with.me = add i64 %gate, 1
  %attempt = cmpxchg ptr @gate, i64 %gate, i64 %with.me acquire monotonic
  %is.inside = extractvalue { i64, i1 } %attempt, 1
  br i1 %is.inside, label %inside, label %spin
inside:
  %core = call i32 @current.core()
  store atomic i32 %core, ptr @workers.core monotonic, align 4
  call void @work(i64 %id)
  atomicrmw sub ptr @gate, i64 1 release
  br label %idle
}

; If the system refuses a thread, the others do its share.
define internal void @hire(i64 %wanted) nounwind {
start:
  %handle = alloca [2 x i64]
  br label %test
test:
  %hired = load i64, ptr @workers
  %id = add i64 %hired, 1
  %is.short = icmp ult i64 %id, %wanted
  br i1 %is.short, label %create, label %done
create:
  %asleep = getelementptr %Sleeper, ptr @sleepers, i64 %id, i32 0
  %wakeup = getelementptr %Sleeper, ptr @sleepers, i64 %id, i32 1
  store i64 0, ptr %asleep
  call i32 @pthread_cond_init(ptr %wakeup, ptr null)
  %argument = inttoptr i64 %id to ptr
  %error = call i32 @pthread_create(ptr %handle, ptr null, ptr @worker, ptr %argument)
  %is.created = icmp eq i32 %error, 0
  br i1 %is.created, label %count, label %done
count:
  store atomic i64 %id, ptr @workers monotonic, align 8
  br label %test
done:
  ret void
}

; Wakes those of the participants that sleep, and no other worker.
define internal void @wake(i64 %participants) nounwind {
start:
  br label %test
test:
  %id = phi i64 [1, %start], [%id.next, %next]
  %asleep.at = getelementptr %Sleeper, ptr @sleepers, i64 %id, i32 0
  %asleep = load atomic i64, ptr %asleep.at seq_cst, align 8
  %is.asleep = icmp ne i64 %asleep, 0
  br i1 %is.asleep, label %signal, label %next
signal:
  %wakeup = getelementptr %Sleeper, ptr @sleepers, i64 %id, i32 1
  call i32 @pthread_mutex_lock(ptr @mutex)
  call i32 @pthread_mutex_unlock(ptr @mutex)  ; by now it waits, or has seen the job
  call i32 @pthread_cond_signal(ptr %wakeup)
  br label %next
next:
  %id.next = add i64 %id, 1
  %is.more = icmp ult i64 %id.next, %participants
  br i1 %is.more, label %test, label %done
done:
  ret void
}

; Calls `task(frame, n, worker)` for each `n` below `tasks`, with `worker` below `threads`. Each
; thread polls after every `mask + 1` tasks. Returns whether the call was interrupted.
; While another caller has the pool, this one works alone.
define zeroext i1 @splitred_parallel(ptr %task, ptr %frame, i64 %tasks, i64 %threads, i64 %mask)
    nounwind {
start:
  %is.shared = icmp ugt i64 %threads, 1
  br i1 %is.shared, label %acquire, label %alone
acquire:
  %was.busy = atomicrmw xchg ptr @busy, i64 1 acquire
  %is.free = icmp eq i64 %was.busy, 0
  br i1 %is.free, label %prepare, label %alone
alone:
  %n = phi i64 [0, %start], [0, %acquire], [%n.next, %alone]
  call void %task(ptr %frame, i64 %n, i64 0)
  %must.stop = call i1 @poll.masked(ptr %frame, i64 %n, i64 %mask)
  %n.next = add i64 %n, 1
  %is.last = icmp uge i64 %n.next, %tasks
  %is.over = or i1 %is.last, %must.stop
  br i1 %is.over, label %done, label %alone
prepare:
  %core = call i32 @current.core()
  store atomic i32 %core, ptr @callers.core monotonic, align 4
  call void @hire(i64 %threads)
  store ptr %task, ptr @job
  store ptr %frame, ptr getelementptr (%Job, ptr @job, i64 0, i32 1)
  store i64 %threads, ptr getelementptr (%Job, ptr @job, i64 0, i32 2)
  store i64 %mask, ptr getelementptr (%Job, ptr @job, i64 0, i32 3)
  br label %divide
divide:
  %owner = phi i64 [0, %prepare], [%owner.next, %divide]
  %first = phi i64 [0, %prepare], [%end, %divide]
  %owner.next = add i64 %owner, 1
  %scaled = mul i64 %owner.next, %tasks
  %end = udiv i64 %scaled, %threads
  %next.at = getelementptr %Range, ptr @ranges, i64 %owner, i32 0
  %end.at = getelementptr %Range, ptr @ranges, i64 %owner, i32 1
  store i64 %first, ptr %next.at
  store i64 %end, ptr %end.at
  %is.undivided = icmp ult i64 %owner.next, %threads
  br i1 %is.undivided, label %divide, label %open
open:
  %closed = load atomic i64, ptr @gate monotonic, align 8
  %last.job = and i64 %closed, u0xffffffff00000000
  %next.job = add i64 %last.job, u0x180000000
  %participants = shl i64 %threads, 16
  %opened = or i64 %next.job, %participants
  store atomic i64 %opened, ptr @gate seq_cst, align 8
  call void @wake(i64 %threads)
  call void @work(i64 0)
  atomicrmw sub ptr @gate, i64 u0x80000000 monotonic
  br label %drain
drain:
  %turn = phi i64 [0, %open], [%turn.next, %linger]
  %gate = load atomic i64, ptr @gate acquire, align 8
  %inside = trunc i64 %gate to i16
  %is.empty = icmp eq i16 %inside, 0
  br i1 %is.empty, label %release, label %linger
linger:
  call void @relax(i64 %turn, ptr @workers.core)
  call i1 @poll.masked(ptr %frame, i64 %turn, i64 63)
  %turn.next = add i64 %turn, 1
  br label %drain
release:
  store atomic i64 0, ptr @busy release, align 8
  br label %done
done:
  %is.interrupted = call i1 @is.interrupted(ptr %frame)
  ret i1 %is.interrupted
}

; The thread pool. `pool.py` fills in the two constants and the CPU's spin hint.
;
; The caller of a job works on it too, and never waits for a worker that has not joined, so a
; sleeping or descheduled worker costs only its help. Each participant starts on its own range of
; tasks, which keeps its data in its cache from call to call, and then takes from the others'.

%Range = type { i64, i64, [112 x i8] }  ; next task and end, on cache lines of their own

@ranges = internal global [$MAX_THREADS x %Range] zeroinitializer, align 128
; Bits 32 up count jobs, bit 31 is set while workers may join, and the rest count those inside.
@gate = internal global i64 0, align 128
@job = internal global { ptr, ptr, i64 } zeroinitializer, align 128  ; task, frame, participants
@busy = internal global i64 0, align 128
@workers = internal global i64 0
@sleepers = internal global i64 0, align 128
@mutex = internal global [128 x i8] zeroinitializer, align 64
@wakeup = internal global [128 x i8] zeroinitializer, align 64

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()

; At start, and in a forked child, where no worker has survived.
define void @splitred_reset() nounwind {
  store i64 0, ptr @gate
  store i64 0, ptr @busy
  store i64 0, ptr @workers
  store i64 0, ptr @sleepers
  call i32 @pthread_mutex_init(ptr @mutex, ptr null)
  call i32 @pthread_cond_init(ptr @wakeup, ptr null)
  ret void
}

; One turn of a spin. Now and then it yields, in case the thread that it waits for needs this core.
define internal void @relax(i64 %turn) nounwind {
  $PAUSE
  %phase = and i64 %turn, 63
  %is.due = icmp eq i64 %phase, 63
  br i1 %is.due, label %yield, label %done
yield:
  call i32 @sched_yield()
  br label %done
done:
  ret void
}

define internal void @work(i64 %id) nounwind {
start:
  %task = load ptr, ptr @job
  %frame = load ptr, ptr getelementptr (ptr, ptr @job, i64 1)
  %count = load i64, ptr getelementptr (ptr, ptr @job, i64 2)
  %is.wanted = icmp ult i64 %id, %count
  br i1 %is.wanted, label %range, label %done
range:
  %visited = phi i64 [0, %start], [%visited.next, %exhausted]
  %unwrapped = add i64 %id, %visited
  %owner = urem i64 %unwrapped, %count
  %next = getelementptr %Range, ptr @ranges, i64 %owner, i32 0
  %end.at = getelementptr %Range, ptr @ranges, i64 %owner, i32 1
  %end = load i64, ptr %end.at
  br label %claim
claim:
  %mine = atomicrmw add ptr %next, i64 1 monotonic
  %is.left = icmp ult i64 %mine, %end
  br i1 %is.left, label %run, label %exhausted
run:
  call void %task(ptr %frame, i64 %mine, i64 %id)
  br label %claim
exhausted:
  %visited.next = add i64 %visited, 1
  %is.more = icmp ult i64 %visited.next, %count
  br i1 %is.more, label %range, label %done
done:
  ret void
}

define internal ptr @worker(ptr %argument) nounwind {
start:
  %id = ptrtoint ptr %argument to i64
  br label %idle
idle:
  %seen = phi i64 [0, %start], [%job, %arrived], [%job, %inside]
  br label %spin
spin:
  %turn = phi i64 [0, %idle], [%turn.next, %wait], [0, %woken], [0, %join]
  %gate = load atomic i64, ptr @gate acquire, align 8
  %job = lshr i64 %gate, 32
  %is.new = icmp ne i64 %job, %seen
  br i1 %is.new, label %arrived, label %wait
wait:
  call void @relax(i64 %turn)
  %turn.next = add i64 %turn, 1
  %is.patient = icmp ult i64 %turn.next, $SPINS
  br i1 %is.patient, label %spin, label %doze
doze:
  call i32 @pthread_mutex_lock(ptr @mutex)
  atomicrmw add ptr @sleepers, i64 1 seq_cst
  br label %recheck
recheck:
  %gate.now = load atomic i64, ptr @gate seq_cst, align 8
  %job.now = lshr i64 %gate.now, 32
  %is.same = icmp eq i64 %job.now, %seen
  br i1 %is.same, label %sleep, label %woken
sleep:
  call i32 @pthread_cond_wait(ptr @wakeup, ptr @mutex)
  br label %recheck
woken:
  atomicrmw sub ptr @sleepers, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr @mutex)
  br label %spin
arrived:
  %open = and i64 %gate, u0x80000000
  %is.open = icmp ne i64 %open, 0
  br i1 %is.open, label %join, label %idle
join:
  %with.me = add i64 %gate, 1
  %attempt = cmpxchg ptr @gate, i64 %gate, i64 %with.me acquire monotonic
  %is.inside = extractvalue { i64, i1 } %attempt, 1
  br i1 %is.inside, label %inside, label %spin
inside:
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
  %argument = inttoptr i64 %id to ptr
  %error = call i32 @pthread_create(ptr %handle, ptr null, ptr @worker, ptr %argument)
  %is.created = icmp eq i32 %error, 0
  br i1 %is.created, label %count, label %done
count:
  store i64 %id, ptr @workers
  br label %test
done:
  ret void
}

; Calls `task(frame, n, worker)` for each `n` below `tasks`, with `worker` below `threads`.
; While another caller has the pool, this one works alone.
define void @splitred_parallel(ptr %task, ptr %frame, i64 %tasks, i64 %threads) nounwind {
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
  %n.next = add i64 %n, 1
  %is.more = icmp ult i64 %n.next, %tasks
  br i1 %is.more, label %alone, label %done
prepare:
  call void @hire(i64 %threads)
  store ptr %task, ptr @job
  store ptr %frame, ptr getelementptr (ptr, ptr @job, i64 1)
  store i64 %threads, ptr getelementptr (ptr, ptr @job, i64 2)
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
  atomicrmw add ptr @gate, i64 u0x180000000 seq_cst
  %asleep = load atomic i64, ptr @sleepers seq_cst, align 8
  %is.anyone.asleep = icmp ne i64 %asleep, 0
  br i1 %is.anyone.asleep, label %wake, label %join
wake:
  call i32 @pthread_mutex_lock(ptr @mutex)
  call i32 @pthread_cond_broadcast(ptr @wakeup)
  call i32 @pthread_mutex_unlock(ptr @mutex)
  br label %join
join:
  call void @work(i64 0)
  atomicrmw sub ptr @gate, i64 u0x80000000 monotonic
  br label %drain
drain:
  %turn = phi i64 [0, %join], [%turn.next, %linger]
  %gate = load atomic i64, ptr @gate acquire, align 8
  %inside = trunc i64 %gate to i32
  %is.empty = icmp eq i32 %inside, 0
  br i1 %is.empty, label %release, label %linger
linger:
  call void @relax(i64 %turn)
  %turn.next = add i64 %turn, 1
  br label %drain
release:
  store atomic i64 0, ptr @busy release, align 8
  br label %done
done:
  ret void
}

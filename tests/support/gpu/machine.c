// Runs a launch one thread at a time, each up to its next barrier, and checks every access.
//
// Each such run is a turn, numbered in order. Two turns could overlap on a GPU if they belong to
// different blocks, or to the same phase (the stretch between two barriers) of one block. Each
// byte remembers one turn that read it and one that wrote it. Keeping the older turn for as long
// as it could overlap the current one is enough to find every race.

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"

#define INLINE static inline __attribute__((always_inline))
enum { ILLEGAL_ADDRESS = 700, MISALIGNED_ADDRESS = 716, LAUNCH_FAILED = 719 };
enum { NEVER, NON_COHERENT, FIRST_TURN };  // ld.global.nc overlaps every turn, even its own
enum { READ, READ_NC, WRITE };
enum { MAX_RACE_CHECKED_BYTES = 4 << 20, HINTS = 4096, JUNK_BYTES = 1 << 16 };

typedef struct { u64 start, size; u8 *bytes; u32 *turns; } Region;

// Returns the line of the barrier that it stopped at, or 0 at its end.
typedef u32 Kernel(void *frame, const u64 *params, u32 resume, u32 tid, u32 ntid, u32 ctaid,
                   u32 nctaid);

static Region *regions, *regions_end, *hints[HINTS], nowhere;
static u32 block, thread, turn, phase_start, block_start;
static jmp_buf on_fault;
char ptx_message[512];

static void __attribute__((noreturn, cold)) fault(int code, u32 line, const char *format, ...) {
  va_list values;
  va_start(values, format);
  int used = sprintf(ptx_message, "block %u, thread %u, PTX line %u: ", block, thread, line);
  vsnprintf(ptx_message + used, sizeof ptx_message - used, format, values);
  va_end(values);
  longjmp(on_fault, code);
}

void ptx_trap(u32 line, const char *why) { fault(LAUNCH_FAILED, line, "%s", why); }

void ptx_fill_with_junk(u8 *bytes, u64 size) {
  static u8 junk[2 * JUNK_BYTES];
  static u32 state;
  if (!junk[0])
    for (u32 i = 0; i < sizeof junk; i++) junk[i] = 1 + ((state = state * 69069 + 1) >> 16) % 255;
  for (u64 done = 0; done < size; done += JUNK_BYTES) {
    state = state * 69069 + 1;
    memcpy(bytes + done, junk + (state >> 16), size - done < JUNK_BYTES ? size - done : JUNK_BYTES);
  }
}

INLINE int holds(const Region *r, u64 address, u32 size) {
  return address - r->start < r->size && address - r->start + size <= r->size;
}

static Region *find_region(u64 address, u32 size, u32 space, u32 line, int kind) {
  static const char *places[] = {"device allocation", "shared array", "local array", "allocation"};
  const char *verb = kind == WRITE ? "store" : "load";
  u64 shown = space == GENERIC ? address : address - WINDOW(space);
  for (Region *r = regions; r < regions_end; r++)
    if (holds(r, address, size) && (space == GENERIC || space == address >> 56)) {
      if (address % size)
        fault(MISALIGNED_ADDRESS, line, "misaligned %u-byte %s at %#llx", size, verb, shown);
      if (!r->turns && r->size < MAX_RACE_CHECKED_BYTES && address >> 56 != LOCAL)
        r->turns = calloc(2 * r->size, sizeof(u32));
      return hints[line % HINTS] = r;
    }
  fault(ILLEGAL_ADDRESS, line, "%u-byte %s at %#llx is outside every %s", size, verb, shown,
        places[space]);
}

// Shared memory starts afresh in each block, so there the turns of other blocks do not count.
INLINE int overlaps(u32 other, u32 oldest) {
  return (other - oldest < block_start - oldest) | (other - phase_start < turn - phase_start);
}

static void __attribute__((noreturn, cold)) race(u32 other, u32 line, int kind, const char *did) {
  const char *verb = kind == WRITE ? "writes" : "reads";
  if (other == NON_COHERENT || kind == READ_NC)
    fault(LAUNCH_FAILED, line, "this launch stores to memory that it reads by ld.global.nc");
  if (other < block_start)
    fault(LAUNCH_FAILED, line, "data race: it %s bytes that another block %s", verb, did);
  fault(LAUNCH_FAILED, line, "data race: it %s bytes that thread %u %s, with no barrier between",
        verb, other - phase_start, did);
}

INLINE void check_races(Region *r, u64 offset, u32 size, u32 line, int kind, const u8 *value) {
  u32 *reads = r->turns + offset, *writes = reads + r->size;
  u32 oldest = r->start >> 56 == SHARED ? block_start : NON_COHERENT;
  for (u32 i = 0, n; i < size; i += n) {
    // The bytes of a word nearly always have one history, and are then checked as one.
    n = size >= 4 && i % 4 == 0 && !memcmp(reads + i, reads + i + 1, 12) &&
        !memcmp(writes + i, writes + i + 1, 12) ? 4 : 1;
    u32 read = reads[i], written = writes[i];
    if (kind == WRITE && overlaps(read, oldest)) race(read, line, kind, "read");
    if (kind == READ_NC ? written != NEVER : overlaps(written, oldest)) {
      if (kind != WRITE || memcmp(r->bytes + offset + i, value + i, n))
        race(written, line, kind, "wrote");
    } else if (kind == READ_NC || !overlaps(read, oldest)) {
      u32 *history = (kind == WRITE ? writes : reads) + i;
      u32 now = kind == READ_NC ? NON_COHERENT : turn;
      history[0] = now;
      if (n == 4) history[1] = history[2] = history[3] = now;
    }
  }
}

INLINE u8 *locate(u64 address, u32 size, u32 space, u32 line, int kind, const u8 *value) {
  if (space != GENERIC) address += WINDOW(space);
  Region *r = hints[line % HINTS];
  if (!holds(r, address, size) || address & (size - 1) ||
      (space != GENERIC && space != address >> 56))
    r = find_region(address, size, space, line, kind);
  u64 offset = address - r->start;
  if (r->turns) check_races(r, offset, size, line, kind, value);
  return r->bytes + offset + (address >> 56 == LOCAL ? thread * r->size : 0);
}

const void *ptx_load(u64 address, u32 size, u32 space, u32 line) {
  return locate(address, size, space, line, READ, NULL);
}

const void *ptx_load_nc(u64 address, u32 size, u32 space, u32 line) {
  return locate(address, size, space, line, READ_NC, NULL);
}

void ptx_store(u64 address, u32 size, u32 space, u32 line, const void *value) {
  memcpy(locate(address, size, space, line, WRITE, value), value, size);
}

static void run_block(Kernel *kernel, const u64 *params, u8 *frames, u32 frame_size, u32 blocks,
                      u32 threads) {
  ptx_fill_with_junk(frames, (u64)frame_size * threads);
  for (Region *r = regions; r < regions_end; r++)
    if (r->start >> 56 != GLOBAL)
      ptx_fill_with_junk(r->bytes, r->size * (r->start >> 56 == LOCAL ? threads : 1));
  block_start = turn;
  u32 resume = 0, first = 0;
  do {
    for (phase_start = turn, thread = 0; thread < threads; thread++, turn++) {
      u8 *frame = frames + (u64)thread * frame_size;
      u32 stop = kernel(frame, params, resume, thread, threads, block, blocks);
      if (thread == 0) first = stop;
      if (stop == first) continue;
      if (!stop) ptx_trap(first, "it exits, but thread 0 waits at this barrier");
      if (!first) ptx_trap(stop, "it waits at this barrier, but thread 0 exits");
      fault(LAUNCH_FAILED, stop, "it waits here, but thread 0 at the barrier of line %u", first);
    }
  } while ((resume = first));
}

// Returns a CUresult, which ptx_message explains.
int ptx_launch(Kernel *kernel, const u64 *params, u32 frame_size, u32 blocks, u32 threads,
               Region *memory, u32 region_count) {
  regions = memory, regions_end = memory + region_count, turn = FIRST_TURN;
  for (int i = 0; i < HINTS; i++) hints[i] = &nowhere;
  u8 *frames = malloc((u64)frame_size * threads);
  int code = setjmp(on_fault);
  if (!code)
    for (block = 0; block < blocks; block++)
      run_block(kernel, params, frames, frame_size, blocks, threads);
  for (Region *r = regions; r < regions_end; r++) free(r->turns);
  free(frames);
  return code;
}

// The one symbol that cuda.bindings looks up in libcuda.so.1. It leads to all the others.
void *(*ptx_driver_function)(const char *name, int version);

int cuGetProcAddress_v2(const char *name, void **function, int version, u64 flags, int *missing) {
  *function = ptx_driver_function(name, version);
  if (missing) *missing = !*function;
  return 0;
}

// One launch runs a whole partition, by work stealing. Each worker has its own queue of tasks, and a task may start once
// a given number of tasks have finished. A worker with nothing to do takes from the others, so it never waits for one
// that has not started.
#define LINE (LINE_BYTES / 4)  // Each counter has a cache line to itself.
#define PATIENCE 1200  // Cycles before a worker steals a task from its owner, whose cache holds the task's inputs.

// Waits a moment, and gives the cycles that a poll then takes. A device that has a pause instruction defines it.
#ifndef POLL
#define POLL() 5
#endif

static inline void fence(void) {
#if defined(__aarch64__) || defined(__arm__) || defined(__riscv) || defined(__powerpc__)
  __sync_synchronize();
#else
  mem_fence(CLK_GLOBAL_MEM_FENCE);
#endif
}

static void make_calls(long at, long end, __global const long *words, __global uchar *arena, __global uchar *constants,
    int worker) {
  __global const long *addresses = (__global const long *)(arena + ((__global const TableHead *)words)->address_table);
  while (at < end) {
    __global const CallHead *call = (__global const CallHead *)(words + at);
    __global const Place *place = (__global const Place *)(call + 1);
    __global void *pointers[MOST_POINTERS];
    // Intel's compiler vectorises this loop wrongly when the array has one element.
    #pragma clang loop vectorize(disable) unroll(disable)
    for (int n = 0; n < call->pointers; n++, place++) {
      long region = place->region;
      __global uchar *start = region < CONSTANTS ? arena - region * worker :
          region == CONSTANTS ? constants : (__global uchar *)addresses[region];
      pointers[n] = start + place->offset;
    }
    __global const long *numbers = (__global const long *)place;
    int first = (ulong)(call->first * call->scale) / WHOLE, last = (ulong)(call->last * call->scale) / WHOLE;
    if (first < last) dispatch(call->function, pointers, numbers, first, last);
    at = numbers + call->numbers - words;
  }
}

// Each of the workers must call this once, at any time. It returns when `limit` tasks have finished, or sooner
// if another worker has stalled, and says whether that was so.
static int work(__global uchar *arena, __global uchar *constants, int table_line, int limit, int self, int workers) {
  __global const long *words = (__global const long *)(constants + (long)table_line * LINE_BYTES);
  __global const TableHead *table = (__global const TableHead *)words;
  __global const long *queues = (__global const long *)(table + 1);
  volatile __global int *finished = (volatile __global int *)arena, *departed = finished + LINE;
  volatile __global int *cursors = departed + LINE;
  int owner = self, seen = 0;
  long waited = 0, spare = table->spare_wait;
  for (int done = *finished; done < limit && spare >= 0; seen = done, done = *finished) {
    int cursor = cursors[owner * LINE];
    __global const QueueEntry *task = (__global const QueueEntry *)(words + queues[owner]) + cursor;
    if (done != seen && waited > PATIENCE) {
      // Its own next task may be ready now, and the others' owners have not had their turn at theirs.
      owner = self;
      waited = 0;
    } else if (task->needs <= done && atomic_cmpxchg(cursors + owner * LINE, cursor, cursor + 1) == cursor) {
      fence();
      make_calls(task->first_call, task->end, words, arena, constants, self);
      fence();
      atomic_inc(finished);
      owner = self;
      waited = 0;
    } else {
      int cycles = POLL();
      waited += cycles;
      if (waited > PATIENCE) owner = owner + 1 == workers ? 0 : owner + 1;
      if (waited > table->longest_wait) spare -= cycles;
    }
  }
  if (atomic_inc(departed) == workers - 1) {
    *departed = 0;
    if (limit == table->tasks) {
      *finished = 0;
      for (int worker = 0; worker < workers; worker++) cursors[worker * LINE] = 0;
    }
  }
  return spare < 0;
}

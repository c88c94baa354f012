// One launch runs a whole partition. Each work-group is a worker with its own queue of tasks, and a task may start once
// a given number of tasks have finished. A worker with nothing to do takes from the others, so it never waits for one
// that the driver has not started.
#define LINE 32  // Each counter has a cache line to itself.
#define PATIENCE 256  // Polls before a worker takes a task from its owner, whose cache holds the task's inputs.

typedef struct {
  long counters;  // Their offset in the arena.
  long tasks;
  long most_polls;  // A worker that waits longer leaves: the one that it waits for probably needs its core.
  long queues[1];  // For each worker. This and a task's calls count words from the start of the table.
} Table;

typedef struct {
  long needs, first_call, end;
} Task;

typedef struct {
  long routine, first_part, last_part, pointers, numbers;
  long words[1];  // A region and an offset for each pointer, and then the numbers.
} Call;

static inline void fence(void) {
#if defined(__aarch64__) || defined(__arm__) || defined(__riscv) || defined(__powerpc__)
  __sync_synchronize();
#else
  mem_fence(CLK_GLOBAL_MEM_FENCE);
#endif
}

// A negative region is scratch memory in the arena, with that many bytes for each worker.
static inline __global uchar *region_start(long region, __global uchar *arena, __global uchar *constants, int worker) {
  if (region <= 0) return arena - region * worker;
  return region == 1 ? constants : (__global uchar *)((__global const long *)arena)[region];
}

// The hint stops a driver from vectorising the code again, which can take three quarters of its time to build.
__kernel __attribute__((reqd_work_group_size(1, 1, 1))) __attribute__((vec_type_hint(float16)))
void run(__global uchar *arena, __global uchar *constants, int table_line, int limit) {
  __global const long *words = (__global const long *)constants + (long)table_line * 16;
  __global const Table *table = (__global const Table *)words;
  __global const long *queues = table->queues;
  volatile __global int *finished = (volatile __global int *)(arena + table->counters), *departed = finished + LINE;
  volatile __global int *cursors = departed + LINE;
  int workers = get_num_groups(0), self = get_group_id(0), owner = self, seen = 0;
  long polls = 0;
  for (int done = *finished; done < limit && polls < table->most_polls; seen = done, done = *finished) {
    int cursor = cursors[owner * LINE];
    __global const Task *task = (__global const Task *)(words + queues[owner]) + cursor;
    if (done != seen && polls > PATIENCE) {
      // Its own next task may be ready now, and the others' owners have not had their turn at theirs.
      owner = self;
      polls = 0;
    } else if (task->needs <= done && atomic_cmpxchg(cursors + owner * LINE, cursor, cursor + 1) == cursor) {
      fence();
      for (long at = task->first_call; at < task->end;) {
        __global const Call *call = (__global const Call *)(words + at);
        __global const long *word = call->words;
        __global void *pointers[MOST_POINTERS];
        // Intel's compiler vectorises this loop wrongly when the array has one element.
        #pragma clang loop vectorize(disable) unroll(disable)
        for (int n = 0; n < call->pointers; n++, word += 2)
          pointers[n] = region_start(word[0], arena, constants, self) + word[1];
        dispatch(call->routine, pointers, word, call->first_part, call->last_part);
        at = word + call->numbers - words;
      }
      fence();
      atomic_inc(finished);
      owner = self;
      polls = 0;
    } else if (++polls > PATIENCE) {
      owner = owner + 1 == workers ? 0 : owner + 1;
    }
  }
  if (atomic_inc(departed) == workers - 1) {
    *departed = 0;
    if (limit == table->tasks) {
      *finished = 0;
      for (int worker = 0; worker < workers; worker++) cursors[worker * LINE] = 0;
    }
  }
}

// One launch runs a whole partition. Each work-group is a worker with its own queue of tasks, and a task may start once
// a given number of tasks have finished. A worker with nothing to do takes from the others, so it never waits for one
// that the driver has not started.
#define LINE 32  // Each counter has a cache line to itself.
#define PATIENCE 256  // Polls before a worker takes a task from its owner, whose cache holds the task's inputs.

static inline void fence(void) {
#if defined(__aarch64__) || defined(__arm__) || defined(__riscv) || defined(__powerpc__)
  __sync_synchronize();
#else
  mem_fence(CLK_GLOBAL_MEM_FENCE);
#endif
}

// The hint stops a driver from vectorising the code again, which can take three quarters of its time to build.
__kernel __attribute__((reqd_work_group_size(1, 1, 1))) __attribute__((vec_type_hint(float16)))
void run(__global uchar *arena, __global uchar *constants, int table_line, int limit) {
  __global const long *table = (__global const long *)constants + (long)table_line * 16;
  __global const long *regions = (__global const long *)arena;
  volatile __global int *finished = (volatile __global int *)(arena + table[0]), *departed = finished + LINE;
  volatile __global int *cursors = departed + LINE;
  int workers = get_num_groups(0), self = get_group_id(0), owner = self, polls = 0;
  for (int done = *finished; done < limit; done = *finished) {
    int cursor = cursors[owner * LINE];
    // A task is (tasks that it needs, routine, first part, last part, where its arguments are).
    __global const long *task = table + table[2 + owner] + cursor * 5;
    if (task[0] <= done && atomic_cmpxchg(cursors + owner * LINE, cursor, cursor + 1) == cursor) {
      fence();
      dispatch(task[1], table + task[4], arena, constants, regions, task[2], task[3]);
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
    if (limit == table[1]) {
      *finished = 0;
      for (int worker = 0; worker < workers; worker++) cursors[worker * LINE] = 0;
    }
  }
}

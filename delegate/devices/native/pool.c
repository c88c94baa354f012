// A thread pool with one operation: call a function once for each index of a range, and return when all calls have.
//
// The caller takes indices too, and never waits for a worker that has not begun. Several callers may use the pool at
// once, each with the workers that it finds idle. There is no C library: the locks on which threads sleep are Python's
// own, which need no GIL and which one thread may release for another.
#define load(address) __atomic_load_n(address, __ATOMIC_SEQ_CST)
#define store(address, value) __atomic_store_n(address, value, __ATOMIC_SEQ_CST)
#define exchange(address, value) __atomic_exchange_n(address, value, __ATOMIC_SEQ_CST)
#define change(address, from, to) (load(address) == (from) && __sync_bool_compare_and_swap(address, from, to))

enum { IDLE, TAKEN, OFFERED, RUNNING, AWAITED, DONE };

typedef struct {
  int (*function)(void *argument, int index);
  void *argument;
  int count, next, has_stalled;
} Job;

typedef struct __attribute__((aligned(128))) {
  int state, is_asleep;
  Job *job;
  void *wake, *done;
  struct Pool *pool;
} Worker;

typedef struct Pool {
  int (*acquire)(void *lock, int waits);
  void (*release)(void *lock);
  int size;
  Worker workers[MOST_WORKERS];
} Pool;

static void drain(Job *job) {
  for (int index; (index = __atomic_fetch_add(&job->next, 1, __ATOMIC_SEQ_CST)) < job->count;)
    if (job->function(job->argument, index)) store(&job->has_stalled, 1);
}

static void wait_for_offer(Worker *self) {
  for (int spins = 0; !change(&self->state, OFFERED, RUNNING); spins++) {
    if (spins < IDLE_SPINS) {
      PAUSE();
      continue;
    }
    // Whoever clears the flag owes the wake-up. If an offer came meanwhile and we clear it ourselves, none is due.
    store(&self->is_asleep, 1);
    if (load(&self->state) != OFFERED || !exchange(&self->is_asleep, 0)) self->pool->acquire(self->wake, 1);
    spins = 0;
  }
}

EXPORTED void serve(Worker *self) {
  for (;;) {
    wait_for_offer(self);
    drain(self->job);
    if (exchange(&self->state, DONE) == AWAITED) self->pool->release(self->done);
  }
}

static void take_back(Worker *worker, Job *job) {
  if (change(&worker->state, OFFERED, IDLE)) return;
  for (int spins = 0; spins < JOINING_SPINS && load(&worker->state) == RUNNING; spins++) PAUSE();
  // It has probably lost its core, and may have ours while we sleep.
  if (change(&worker->state, RUNNING, AWAITED)) {
    store(&job->has_stalled, 1);
    worker->pool->acquire(worker->done, 1);
  }
  store(&worker->state, IDLE);
}

// The function says whether it had to wait for a thread that was not running. If any did, this returns -1, and else
// how many of the `wanted` workers were not to be had.
EXPORTED int run(Pool *pool, int (*function)(void *, int), void *argument, int count, int wanted) {
  Job job = {function, argument, count, 1, 0};
  Worker *helpers[MOST_WORKERS];
  int found = 0;
  for (Worker *worker = pool->workers; worker < pool->workers + load(&pool->size) && found < wanted; worker++) {
    if (!change(&worker->state, IDLE, TAKEN)) continue;
    helpers[found++] = worker;
    worker->job = &job;
    store(&worker->state, OFFERED);
    if (exchange(&worker->is_asleep, 0)) pool->release(worker->wake);
  }
  if (function(argument, 0)) store(&job.has_stalled, 1);
  drain(&job);
  for (int number = 0; number < found; number++) take_back(helpers[number], &job);
  return job.has_stalled ? -1 : wanted - found;
}

EXPORTED int pool_bytes(void) { return sizeof(Pool); }

// The rest is for one thread at a time. A pool begins as zeros, and the locks are held.
EXPORTED void prepare(Pool *pool, int (*acquire)(void *, int), void (*release)(void *)) {
  pool->acquire = acquire;
  pool->release = release;
}

// A worker whose thread then fails to start only leaves its offers to the caller.
EXPORTED Worker *add_worker(Pool *pool, void *wake, void *done) {
  Worker *worker = pool->workers + pool->size;
  worker->wake = wake;
  worker->done = done;
  worker->pool = pool;
  store(&pool->size, pool->size + 1);
  return worker;
}

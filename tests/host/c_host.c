/* A program on TFLite's C API, with no Python of its own:
 *   c_host SCENARIO PLUGIN MODEL INPUT [KEY VALUE]...
 * It writes the model's output to stdout once for each run, and fails if the delegate has changed the process.
 */
#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* From c_api.h, which the library comes without. */
void *TfLiteModelCreateFromFile(const char *);
void *TfLiteInterpreterOptionsCreate(void);
void TfLiteInterpreterOptionsAddDelegate(void *, void *);
void TfLiteInterpreterOptionsSetNumThreads(void *, int);
void *TfLiteInterpreterCreate(void *, void *);
int TfLiteInterpreterAllocateTensors(void *);
int TfLiteInterpreterInvoke(void *);
void *TfLiteInterpreterGetInputTensor(void *, int);
void *TfLiteInterpreterGetOutputTensor(void *, int);
void *TfLiteTensorData(void *);
size_t TfLiteTensorByteSize(void *);
void TfLiteInterpreterDelete(void *);

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

typedef void (*Reporter)(const char *);
typedef struct {
  void *library, *delegate, *interpreter;
} Session;

extern char **environ;
static const char *scenario, *plugin, *model, *input, *keys[8], *values[8];
static size_t count;
static Session survivor;

static int is(const char *name) { return !strcmp(scenario, name); }
static void report(const char *message) { fprintf(stderr, "reported: %s\n", message); }
static void on_signal(int number) { (void)number; }

static char *process_state(void) {
  char *text;
  size_t size;
  FILE *stream = open_memstream(&text, &size);
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, NULL, &mask);
  for (int number = 1; number < 32; number++) {
    struct sigaction action = {0};
    sigaction(number, NULL, &action);
    fprintf(stream, "%p %d\n", (void *)action.sa_handler, sigismember(&mask, number));
  }
  for (char **entry = environ; *entry; entry++) fprintf(stream, "%s\n", *entry);
  fputs(setlocale(LC_ALL, NULL), stream);
  fclose(stream);
  return text;
}

static Session open_session(void) {
  Session session = {.library = dlopen(plugin, RTLD_NOW | RTLD_LOCAL)};
  REQUIRE(session.library);
  void *(*create)(const char **, const char **, size_t, Reporter) =
      dlsym(session.library, "tflite_plugin_create_delegate");
  session.delegate = create(count ? keys : NULL, count ? values : NULL, count, is("no-callback") ? NULL : report);
  if (!session.delegate) exit(2);
  void *options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetNumThreads(options, 2);
  TfLiteInterpreterOptionsAddDelegate(options, session.delegate);
  REQUIRE(session.interpreter = TfLiteInterpreterCreate(TfLiteModelCreateFromFile(model), options));
  REQUIRE(!TfLiteInterpreterAllocateTensors(session.interpreter));
  return session;
}

static void close_session(Session session) {
  TfLiteInterpreterDelete(session.interpreter);
  ((void (*)(void *))dlsym(session.library, "tflite_plugin_destroy_delegate"))(session.delegate);
  REQUIRE(!dlclose(session.library));
}

static void *run(void *interpreter) {
  void *fed = TfLiteInterpreterGetInputTensor(interpreter, 0);
  FILE *file = fopen(input, "rb");
  REQUIRE(fread(TfLiteTensorData(fed), TfLiteTensorByteSize(fed), 1, file) == 1);
  fclose(file);
  REQUIRE(!TfLiteInterpreterInvoke(interpreter));
  void *result = TfLiteInterpreterGetOutputTensor(interpreter, 0);
  fwrite(TfLiteTensorData(result), TfLiteTensorByteSize(result), 1, stdout);
  fflush(stdout);
  return NULL;
}

static void *whole_session(void *unused) {
  Session session = open_session();
  run(session.interpreter);
  close_session(session);
  return unused;
}

static void on_threads(int number, void *(*function)(void *), void *argument) {
  pthread_t threads[number];
  for (int index = 0; index < number; index++) REQUIRE(!pthread_create(&threads[index], NULL, function, argument));
  for (int index = 0; index < number; index++) pthread_join(threads[index], NULL);
}

static void in_forked_child(void *interpreter) {
  int status;
  pid_t child = fork();
  if (!child) {
    run(interpreter);
    whole_session(NULL);
    exit(0);
  }
  REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void close_survivor(void) { close_session(survivor); }

int main(int length, char **arguments) {
  scenario = arguments[1], plugin = arguments[2], model = arguments[3], input = arguments[4];
  for (int index = 5; index < length; index += 2)
    keys[count] = arguments[index], values[count++] = arguments[index + 1];
  signal(SIGINT, is("threads") ? on_signal : SIG_DFL);
  char *before = process_state();

  /* Threads race to start Python, and the one that does is gone before the next call. */
  if (is("threads")) on_threads(3, whole_session, NULL);
  /* Registered before Python starts, this runs after the exit handlers of all that it loads. */
  if (is("fork")) atexit(close_survivor);
  survivor = open_session();
  run(survivor.interpreter);
  if (is("threads")) on_threads(1, run, survivor.interpreter);
  if (is("fork")) in_forked_child(survivor.interpreter), run(survivor.interpreter);

  REQUIRE(!strcmp(before, process_state()));
  return 0;
}

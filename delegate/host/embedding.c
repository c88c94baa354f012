/* Starts Python in a program that has none. embedding.py does what Python can do of this.
 *
 * It is never finalised: a host may destroy its interpreters as it exits, and NumPy cannot be loaded twice.
 */
#include "embedding.h"

#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>

#define ANSWER_DESCRIPTOR 3 /* As in embedding.py. */

extern char **environ;

__attribute__((format(printf, 2, 3))) static int fail(Reporter report, const char *format, ...) {
  char message[2 * PATH_MAX];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  report(message);
  return 0;
}

void report_exception(Reporter report) {
  PyObject *type, *error, *traceback;
  PYTHON(PyErr_Fetch)(&type, &error, &traceback);
  PyObject *executable = PYTHON(PySys_GetObject)("executable");
  PyObject *text = PYTHON(PyUnicode_FromFormat)("the Python at %A failed with %A", executable, error);
  report(text ? PYTHON(PyUnicode_AsUTF8AndSize)(text, NULL) : "Python failed");
  PYTHON(PyErr_Clear)();
  PyObject *owned[] = {type, error, traceback, text};
  for (size_t index = 0; index < sizeof owned / sizeof *owned; index++) PYTHON(Py_DecRef)(owned[index]);
}

/* The Python that `folder` was installed with. A wheel may be built anywhere, so the folder's own path must tell. */
static void find_python(const char *folder, char *command, size_t size) {
  const char *chosen = getenv("DELEGATE_PYTHON");
  if (chosen && *chosen) {
    snprintf(command, size, "%s", chosen);
    return;
  }
  /* PREFIX/lib/python3.12/site-packages belongs to PREFIX/bin/python3.12. */
  const char *name = NULL;
  for (const char *at = folder; (at = strstr(at, "/lib")); at++)
    if (!strncmp(at, "/lib/python3", 12) || !strncmp(at, "/lib64/python3", 14)) {
      name = strchr(at + 1, '/') + 1;
      snprintf(command, size, "%.*s/bin/%.*s", (int)(at - folder), folder, (int)strcspn(name, "/"), name);
    }
  if (name && !access(command, X_OK)) return;
#ifdef EDITABLE_PYTHON
  snprintf(command, size, "%s", EDITABLE_PYTHON);
  if (!access(command, X_OK)) return;
#endif
  /* A user's or a system's packages lie apart from their Python, which is then on the PATH. */
  name = name ? name : "python3";
  snprintf(command, size, "%.*s", (int)strcspn(name, "/"), name);
}

/* Runs the script in a child process, and returns whether that wrote anything to `answer`. */
static int ask(char *python, char *script, char *answer, size_t size) {
  int ends[2];
  if (pipe(ends)) return 0;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], ANSWER_DESCRIPTOR);
  pid_t child;
  int is_started = !posix_spawnp(&child, python, &actions, NULL, (char *[]){python, "-P", script, NULL}, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  ssize_t length = 0;
  while (is_started && (length = read(ends[0], answer, size)) < 0 && errno == EINTR) continue;
  close(ends[0]);
  while (is_started && waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;
  return length > 0;
}

/* Python's own forks hold the GIL and tell it themselves. The host's must too, or a child could wait for ever. */
static _Thread_local int is_host_fork;

static void before_fork(void) {
  if (!(is_host_fork = !PYTHON(PyGILState_Check)())) return;
  PYTHON(PyGILState_Ensure)();
  PYTHON(PyOS_BeforeFork)();
}

static void after_fork(void (*tell_python)(void)) {
  if (!is_host_fork) return;
  tell_python();
  PYTHON(PyGILState_Release)(PyGILState_UNLOCKED);
}

static void in_parent(void) { after_fork(PYTHON(PyOS_AfterFork_Parent)); }
static void in_child(void) { after_fork(PYTHON(PyOS_AfterFork_Child)); }

/* Only what has the same layout in every Python since 3.11 is used, which rules out PyConfig. */
static int initialize(const char *executable, const char *script, Reporter report) {
  PyPreConfig configuration;
  PYTHON(PyPreConfig_InitPythonConfig)(&configuration);
  configuration.configure_locale = 0;
  configuration.utf8_mode = 1;
  PyStatus status = PYTHON(Py_PreInitialize)(&configuration);
  if (status.err_msg) return fail(report, "%s did not start: %s", executable, status.err_msg);
  /* From its executable Python finds its virtual environment. Newer headers no longer declare this function. */
  void (*set_executable)(const wchar_t *) = dlsym(RTLD_DEFAULT, "Py_SetProgramName");
  if (!set_executable) return fail(report, "%s is too new to be started by this library", executable);
  set_executable(PYTHON(Py_DecodeLocale)(executable, NULL));
  PYTHON(Py_InitializeEx)(0);
  PyObject *runpy = PYTHON(PyImport_ImportModule)("runpy");
  PyObject *names = runpy ? PYTHON(PyObject_CallMethod)(runpy, "run_path", "Nzs",
                                                        PYTHON(PyUnicode_DecodeFSDefault)(script), NULL, "__embedded__")
                          : NULL;
  if (!names) report_exception(report);
  PYTHON(PyEval_SaveThread)();
  pthread_atfork(before_fork, in_parent, in_child);
  return names != NULL;
}

static int start_python(Reporter report) {
  Dl_info self;
  char folder[PATH_MAX], script[PATH_MAX + 16], python[PATH_MAX + 16], answer[2 * PATH_MAX] = "";
  if (!dladdr(start_python, &self) || !realpath(self.dli_fname, folder))
    return fail(report, "the library cannot find its own file: load it by an absolute path");
  *strrchr(folder, '/') = '\0';
  snprintf(script, sizeof script, "%s/embedding.py", folder);
  if (access(script, R_OK))
    return fail(report, "%s is missing: load the library where it was installed, or through a symbolic link", script);

  find_python(folder, python, sizeof python);
  if (!ask(python, script, answer, sizeof answer - 2))
    return fail(report, "%s could not be run. Set DELEGATE_PYTHON to a Python that has the delegate", python);
  const char *library = answer, *executable_or_problem = answer + strlen(answer) + 1;
  if (!*library) return fail(report, "%s", executable_or_problem);

  /* Python's extension modules expect its symbols among the program's. */
  void *handle = dlopen(library, RTLD_NOW | RTLD_GLOBAL);
  if (!handle) return fail(report, "Python's shared library could not be loaded: %s", dlerror());
  if (dlsym(handle, "Py_IsInitialized") != PYTHON(Py_IsInitialized))
    return fail(report, "this program has a Python other than %s. Start that before creating the delegate", library);
  /* The fork handlers must stay when the host closes this library. */
  dlopen(self.dli_fname, RTLD_NOW | RTLD_NODELETE);
  return initialize(executable_or_problem, script, report);
}

int ensure_python(Reporter report) {
  static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&starting);
  int is_running = (PYTHON(Py_IsInitialized) && PYTHON(Py_IsInitialized)()) || start_python(report);
  pthread_mutex_unlock(&starting);
  return is_running;
}

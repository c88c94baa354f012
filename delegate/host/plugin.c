/* The entry points that TFLite looks for in an external delegate. Their work is done in plugin.py. */
#include "embedding.h"

static void print_error(const char *message) { fprintf(stderr, "OpenCL delegate: %s\n", message); }

Py_EXPORTED_SYMBOL void *tflite_plugin_create_delegate(const char *const *keys, const char *const *values, size_t count,
                                                       Reporter report) {
  /* TFLite's own C++ loader passes no callback, and would fail without a reason. */
  report = report ? report : print_error;
  if (!ensure_python(report)) return NULL;
  PyGILState_STATE gil = PYTHON(PyGILState_Ensure)();
  PyObject *module = PYTHON(PyImport_ImportModule)("delegate.host.plugin");
  PyObject *address = module ? PYTHON(PyObject_CallMethod)(module, "create", "kkkk", (unsigned long)keys,
                                                           (unsigned long)values, count, (unsigned long)report)
                             : NULL;
  void *delegate = address ? PYTHON(PyLong_AsVoidPtr)(address) : NULL;
  /* A caller that holds the GIL is Python, which raises the exception itself. */
  if (!address && gil == PyGILState_UNLOCKED) report_exception(report);
  PYTHON(Py_DecRef)(address);
  PYTHON(Py_DecRef)(module);
  PYTHON(PyGILState_Release)(gil);
  return delegate;
}

/* A TfLiteDelegate begins with `data_`, where `create` left a reference. This imports nothing: it may run at exit. */
Py_EXPORTED_SYMBOL void tflite_plugin_destroy_delegate(PyObject **delegate) {
  if (!delegate) return;
  PyGILState_STATE gil = PYTHON(PyGILState_Ensure)();
  PyObject *owner = *delegate;
  *delegate = NULL;
  PYTHON(Py_DecRef)(owner);
  PYTHON(PyGILState_Release)(gil);
}

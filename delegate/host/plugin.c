/* The entry points that TFLite's load_delegate looks for. They call back into the Python that is already running. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

Py_EXPORTED_SYMBOL void *tflite_plugin_create_delegate(
    const char *const *keys, const char *const *values, size_t count, void (*report_error)(const char *)) {
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *module = PyImport_ImportModule("delegate.host.plugin");
  PyObject *address = module ? PyObject_CallMethod(module, "create", "NNiN", PyLong_FromVoidPtr((void *)keys),
                                                   PyLong_FromVoidPtr((void *)values), (int)count,
                                                   PyLong_FromVoidPtr((void *)report_error))
                             : NULL;
  void *delegate = address ? PyLong_AsVoidPtr(address) : NULL;
  Py_XDECREF(address);
  Py_XDECREF(module);
  PyGILState_Release(gil);
  return delegate;
}

/* A TfLiteDelegate begins with `data_`, where `create` left a reference. This imports nothing: it may run at exit. */
Py_EXPORTED_SYMBOL void tflite_plugin_destroy_delegate(PyObject **delegate) {
  if (delegate) {
    PyGILState_STATE gil = PyGILState_Ensure();
    Py_CLEAR(*delegate);
    PyGILState_Release(gil);
  }
}

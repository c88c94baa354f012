/* Python's functions are looked up when they are called, so that a program without Python can open this library. */
#include <Python.h>
#include <dlfcn.h>

#define PYTHON(function) ((__typeof__(&function))dlsym(RTLD_DEFAULT, #function))

typedef void (*Reporter)(const char *message);

/* Whether a Python is running, which this starts if need be. Otherwise `report` has been told why not. */
__attribute__((visibility("hidden"))) int ensure_python(Reporter report);

/* Clears the pending Python exception, and tells `report` of it. */
__attribute__((visibility("hidden"))) void report_exception(Reporter report);

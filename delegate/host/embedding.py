"""A script that embedding.c runs twice to start Python in a C program. It imports nothing of the package.

First it runs in a child process, to say where this Python's shared library is. Then it runs in the host, as the first
code of the Python that was started there.
"""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import sysconfig
from pathlib import Path

_ANSWER_DESCRIPTOR = 3
"""Not the standard output, where a `sitecustomize` may print."""


def shared_library() -> Path | None:
    """Conda's Python names a static library and ships both kinds, and a relocated one names the folder of its build."""
    setting = sysconfig.get_config_var
    folders = setting("LIBDIR"), setting("PYTHONFRAMEWORKPREFIX"), Path(sys.base_prefix, "lib")
    stem = f"libpython{setting('LDVERSION')}"
    names = setting("INSTSONAME"), f"{stem}.so.1.0", f"{stem}.dylib"
    paths = (Path(folder, name) for folder in folders for name in names if folder and name)
    return next((path for path in paths if path.suffix != ".a" and path.is_file()), None)


def answer() -> None:
    """Writes two C strings: the library and the executable, or an empty one and the problem."""
    if library := shared_library():
        text = f"{library}\0{sys.executable}"
    else:
        text = (
            f"\0{sys.executable} has no shared library, which a C or C++ program needs to start it. Install that "
            f"(libpython{sysconfig.get_python_version()} on Debian and Ubuntu), or install the delegate with a Python "
            "that was built with --enable-shared."
        )
    os.write(_ANSWER_DESCRIPTOR, os.fsencode(text))


def settle_in_host() -> None:
    # Importing `signal` takes over Ctrl-C if the host has not, even in a Python told to install no handlers.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The package must be the library's own, also after `pip install --target`.
    if (root := Path(__file__).parents[2]) not in (Path(entry).resolve() for entry in sys.path):
        sys.path.insert(0, str(root))
    if sys.platform == "linux" and hasattr(os, "RTLD_DEEPBIND") and _has_clashing_cpp_runtime():
        sys.setdlopenflags(sys.getdlopenflags() | os.RTLD_DEEPBIND)


def _has_clashing_cpp_runtime() -> bool:
    """Whether the host exports LLVM's C++ runtime, with which an exception in a module built for GNU's would abort it.

    Modules then have to prefer their own libraries' symbols, which is safe only if the host has not replaced `malloc`.
    """
    host, libc = ctypes.CDLL(None), ctypes.CDLL("libc.so.6")
    allocators = {ctypes.cast(library.malloc, ctypes.c_void_p).value for library in (host, libc)}
    return hasattr(host, "__cxa_increment_exception_refcount") and len(allocators) == 1


if __name__ == "__main__":
    answer()
elif __name__ == "__embedded__":
    settle_in_host()

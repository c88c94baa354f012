"""A bare delegate that claims nothing, through which a test looks at a host's contexts."""

import ctypes

from delegate.host.context import Context
from delegate.host.structs import OK, TfLiteDelegate
from tests.support.hosts import litert


def look(content, function, **arguments):
    """Load a model, and call `function` on the context of each subgraph.

    Returns the results and the interpreter, which the caller must keep for as long as it uses the model's constants.
    """
    probe = _Probe(function)
    interpreter = litert.Interpreter(model_content=content, experimental_delegates=[probe], **arguments)
    if probe.errors:
        raise probe.errors[0]
    return probe.results, interpreter


class _Probe:
    def __init__(self, function):
        self.results, self.errors = results, errors = [], []

        def prepare(context, delegate):
            try:
                results.append(function(Context(context)))
            except BaseException as error:
                errors.append(error)
            return OK

        self._prepare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(prepare)
        self._struct = TfLiteDelegate(Prepare=ctypes.cast(self._prepare, ctypes.c_void_p), flags=1)

    def _get_native_delegate_pointer(self):
        return ctypes.addressof(self._struct)

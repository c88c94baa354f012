"""The real interpreter that serves as oracle and host. DELEGATE_TEST_HOST names the package that it comes from."""

import importlib
import os

_MODULES = {
    "ai-edge-litert": "ai_edge_litert.interpreter",
    "tflite-runtime": "tflite_runtime.interpreter",
    "tensorflow": "tensorflow.lite.python.interpreter",
}

HOST = os.environ.get("DELEGATE_TEST_HOST", "ai-edge-litert")
litert = importlib.import_module(_MODULES[HOST])

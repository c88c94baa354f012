"""An interpreter with LiteRT's Python API, which runs on NumPy what its delegate leaves."""

from delegate.runtime.arguments import OpResolverType
from delegate.runtime.interpreter import Interpreter, InterpreterWithCustomOps
from delegate.runtime.signature import SignatureRunner

__all__ = ["Interpreter", "InterpreterWithCustomOps", "OpResolverType", "SignatureRunner"]

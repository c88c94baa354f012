"""Ops by family: each is a record of its options, a shape rule and an evaluation that both engines run."""

import importlib
import pkgutil

from delegate.ops.core.base import REGISTRY, Opaque
from delegate.ops.core.builder import GraphBuilder
from delegate.ops.core.options import Activation, Padding

__all__ = ["REGISTRY", "Activation", "GraphBuilder", "Opaque", "Padding"]

# Defining an op registers it, so a new family needs no entry here.
for _family in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_family.name)

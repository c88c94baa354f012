"""Whether a partition would be quicker on the device than on the engine that otherwise runs it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from delegate.compiler.instructions import DOT_BYTES, DOT_SHORTS
from delegate.compiler.pipeline import Cost
from delegate.compiler.target import Target
from delegate.graph import Node, Tensor, TensorType

Fallback: TypeAlias = Literal["numpy", "host"]
"""What runs the nodes that the delegate leaves."""

_BRIDGE_US = 4
_HANDOVER_US = 20
"""Where a host runs part of a model, its threads and the driver's take turns on the same cores."""
_HOST_NODE_US = 0.2
_HOST_EFFICIENCY = 0.5
"""XNNPACK's usual share of the rate of BLAS, on the small layers for which the choice is close."""
_HOST_WITHOUT_XNNPACK = 50
"""How much slower a host is on recurrent ops and on 16-bit values, which XNNPACK does not take."""
_NUMPY_CALLS = 6
_NUMPY_EFFICIENCY = 0.3
_NUMPY_PASSES = 4
"""NumPy goes over a tensor once for each step of a formula."""


class Calibration(NamedTuple):
    """Measured on one machine, in microseconds. On a CPU they are those of one thread."""

    start: float
    """A partition that does nothing."""
    stage: float
    """Each further kernel."""
    multiply_add: float
    byte: float
    """To stream it through a kernel."""
    copied_byte: float
    """To move it between host and device."""
    numpy_call: float
    blas_multiply_add: float
    host_byte: float


@dataclass(frozen=True)
class Judge:
    """`readings` is called only when there is something to judge. `threads` is how many the rival has."""

    readings: Callable[[], Calibration]
    target: Target
    is_cpu: bool
    rival: Fallback
    threads: int

    def loss(self, costs: Mapping[Node, Cost], crossing: int, inner: int, is_whole: bool) -> str | None:
        """Why a partition would not pay, if it would not.

        The numbers are the bytes of its tensors of each kind. `is_whole` says that it is all of its subgraph's work.
        """
        ours, theirs = self._on_device(costs, crossing, inner), sum(map(self._on_rival, costs, costs.values()))
        if self.is_cpu and self.rival == "host" and self.threads > 1 and not is_whole:
            ours += _HANDOVER_US
        if ours < theirs:
            return None
        return (
            f"its partition would not pay: an estimated {ours:.0f} us on the device against {theirs:.0f} us on "
            f"{'NumPy' if self.rival == 'numpy' else 'the host'} (selection='all' delegates it anyway)"
        )

    def _on_device(self, costs: Mapping[Node, Cost], crossing: int, inner: int) -> float:
        readings, target = self.readings(), self.target
        integer = 0.3 if target.has(DOT_BYTES) else 0.7 if target.has(DOT_SHORTS) else 2
        products = sum(cost.multiply_adds * (integer if _is_integer(node) else 1) for node, cost in costs.items())
        # An inner tensor is counted by its writer and by its reader, and about half of them fuse away.
        moved = sum(cost.bytes_moved for cost in costs.values()) - inner
        work = (products * readings.multiply_add + moved * readings.byte) / (target.workers if self.is_cpu else 1)
        return readings.start + _BRIDGE_US + len(costs) / 2 * readings.stage + crossing * readings.copied_byte + work

    def _on_rival(self, node: Node, cost: Cost) -> float:
        readings = self.readings()
        products = cost.multiply_adds * readings.blas_multiply_add / self.threads
        moved = cost.bytes_moved * readings.host_byte
        if self.rival == "numpy":
            return _NUMPY_CALLS * readings.numpy_call + products / _NUMPY_EFFICIENCY + _NUMPY_PASSES * moved
        if self.is_cpu:
            # XNNPACK reaches what the device does on the same cores, even where BLAS is slower.
            products = min(products, cost.multiply_adds * readings.multiply_add / self.threads)
        if any(tensor.is_variable or tensor.type is TensorType.INT16 for tensor in node.operands):
            products *= _HOST_WITHOUT_XNNPACK * self.threads
        return _HOST_NODE_US + products * (0.5 if _is_integer(node) else 1) / _HOST_EFFICIENCY + moved / self.threads


def _is_integer(node: Node) -> bool:
    return any(map(_is_small, node.operands[:2]))


def _is_small(tensor: Tensor) -> bool:
    return tensor.type in (TensorType.INT8, TensorType.UINT8, TensorType.INT4)

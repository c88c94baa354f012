"""The cost model of selection: whether a partition would be quicker on the device than where it otherwise runs."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Literal, TypeAlias

from delegate.compiler.instructions import DOT_BYTES, DOT_SHORTS, DOT_SIGNED_BYTES
from delegate.compiler.plan import Cost
from delegate.compiler.target import Target
from delegate.delegation.repayment import compile_seconds
from delegate.delegation.selection.calibration import calibrated
from delegate.devices.interface import Calibration, Device
from delegate.devices.native.cores import usable_cores
from delegate.errors import DeviceError
from delegate.graph import Node, Tensor, TensorType

Fallback: TypeAlias = Literal["numpy", "host"]
"""What runs the nodes that the delegate leaves."""

# Times are in microseconds. All these figures were found by timing small public models on two Zen 5 cores.
_BRIDGE_US = 4
"""For a host to call a partition, through Python."""
_HANDOVER_US = 20
"""Where a host runs part of a model, its threads and ours take turns on the same cores."""
_KERNELS_PER_NODE = 0.5
_INTEGER_COSTS = {DOT_BYTES: 0.3, DOT_SIGNED_BYTES: 0.3, DOT_SHORTS: 0.7, None: 2.0}
"""Of an integer multiply-add beside a float one, by the best instruction that the device has."""
_HOST_NODE_US = 0.2
_HOST_EFFICIENCY = 0.5
"""XNNPACK's usual share of the rate of BLAS, on the small layers for which the choice is close."""
_HOST_INTEGER_COST = 0.5
_HOST_WITHOUT_XNNPACK = 50
"""How much slower a host is on recurrent ops and on 16-bit values, which XNNPACK does not take."""
_NUMPY_CALLS = 6
_NUMPY_EFFICIENCY = 0.3
_NUMPY_PASSES = 4
"""NumPy goes over a tensor once for each step of a formula."""
_RESIZING_US = 300
"""To fill in an open plan and bind it."""
_EXPECTED_TURNS = 1000
"""Of a loop, in a short job: some dozens of sentences."""
_LEAST_GPU_US = 100
"""Work that takes less elsewhere is not worth loading a GPU's driver to ask about: a few launches take as long."""

_logger = logging.getLogger(__name__)


class CostModel:
    def __init__(self, device: Device, target: Target, fallback: Fallback, threads: int | None) -> None:
        self._device, self._target = device, target
        self.fallback: Fallback = fallback
        # Threads beyond the cores do the fallback no good.
        cores = target.workers if device.is_cpu and target.family == "cpu" else usable_cores()
        self._threads = min(threads, cores) if threads and threads > 0 else cores

    @functools.cached_property
    def _calibration(self) -> Calibration:
        """Measured only when there is something to judge. Raises DeviceError if the device fails meanwhile."""
        target = replace(self._target, precision="float32")
        target = replace(target, workers=1) if target.family == "cpu" else target
        return self._device.known_calibration(target) or calibrated(self._device, target)

    def objection(self, costs: Mapping[Node, Cost], crossing: int, inner: int, is_whole: bool) -> str | None:
        """Why a partition would not pay, if it would not.

        The numbers are the bytes of its tensors of each kind. `is_whole` says that it is all of its subgraph's work.
        """
        try:
            ours, theirs = self._times(costs, crossing, inner, is_whole)
        except DeviceError as error:
            # If it fails on the partition too, that moves to the next device, as after any other refusal.
            _logger.info("%s cannot be timed: %s", self._device.name, error)
            return None
        if ours < theirs:
            return None
        return (
            f"its partition would not pay: an estimated {ours:.0f} us on the device against {theirs:.0f} us on "
            f"{'NumPy' if self.fallback == 'numpy' else 'the host'} (selection='all' delegates it anyway)"
        )

    def objection_to_growth(self, costs: Mapping[Node, Cost]) -> str | None:
        """For a partition that meets a new size at each turn of a loop, and so must be fitted to it each time."""
        overhead = _RESIZING_US + compile_seconds(len(costs)) * 1e6 / _EXPECTED_TURNS
        with contextlib.suppress(DeviceError):
            if (theirs := sum(map(self._on_fallback, costs, costs.values()))) < overhead:
                return (
                    f"its sizes change at each turn of a loop, and the {theirs:.0f} us of a turn would not repay "
                    "compiling (selection='all' delegates it anyway)"
                )
        return None

    def _times(self, costs: Mapping[Node, Cost], crossing: int, inner: int, is_whole: bool) -> tuple[float, float]:
        """On the device, and on the fallback."""
        ours = self._overhead(costs, crossing) + self._work(costs, inner)
        if self.fallback == "host":
            shares_cores = self._device.is_cpu and self._threads > 1 and not is_whole
            ours += _BRIDGE_US + (_HANDOVER_US if shares_cores else 0)
        return ours, sum(map(self._on_fallback, costs, costs.values()))

    def _overhead(self, costs: Mapping[Node, Cost], crossing: int) -> float:
        times = self._calibration
        return times.start + len(costs) * _KERNELS_PER_NODE * times.kernel + crossing * times.copied_byte

    def _work(self, costs: Mapping[Node, Cost], inner: int) -> float:
        times, target = self._calibration, self._target
        integer = next(cost for name, cost in _INTEGER_COSTS.items() if name is None or target.has(name))
        products = sum(cost.multiply_adds * (integer if _is_integer(node) else 1) for node, cost in costs.items())
        # An inner tensor is counted by its writer and by its reader, and about half of them fuse away.
        moved = sum(cost.bytes_moved for cost in costs.values()) - inner
        return (products * times.multiply_add + moved * times.byte) / (target.workers if self._device.is_cpu else 1)

    def _on_fallback(self, node: Node, cost: Cost) -> float:
        times, threads = self._calibration, self._threads
        products, moved = cost.multiply_adds * times.blas_multiply_add / threads, cost.bytes_moved * times.host_byte
        if self.fallback == "numpy":
            return _NUMPY_CALLS * times.numpy_call + products / _NUMPY_EFFICIENCY + _NUMPY_PASSES * moved
        if self._device.is_cpu:
            # XNNPACK reaches what the device does on the same cores, even where BLAS is slower.
            products = min(products, cost.multiply_adds * times.multiply_add / threads)
        if any(tensor.is_variable or tensor.type is TensorType.INT16 for tensor in node.operands):
            products *= _HOST_WITHOUT_XNNPACK * threads
        products *= _HOST_INTEGER_COST if _is_integer(node) else 1
        return _HOST_NODE_US + products / _HOST_EFFICIENCY + moved / threads


class WantedGpu(CostModel):
    """A GPU that is used however slow it is. Only scraps of a model that would not repay their launches stay off it."""

    def objection(self, costs: Mapping[Node, Cost], crossing: int, inner: int, is_whole: bool) -> str | None:
        return None if is_whole else super().objection(costs, crossing, inner, is_whole)

    def _work(self, costs: Mapping[Node, Cost], inner: int) -> float:
        return 0.0


class EitherDevice(CostModel):
    """A CPU device that a GPU may beat. The GPU can add partitions, and never takes one away."""

    def __init__(
        self, cpu: Device, target: Target, fallback: Fallback, threads: int | None, gpu: Callable[[], CostModel | None]
    ) -> None:
        super().__init__(cpu, target, fallback, threads)
        self._gpu = functools.cache(gpu)

    def _times(self, costs: Mapping[Node, Cost], crossing: int, inner: int, is_whole: bool) -> tuple[float, float]:
        ours, theirs = super()._times(costs, crossing, inner, is_whole)
        if ours >= theirs > _LEAST_GPU_US:
            with contextlib.suppress(DeviceError):
                if gpu := self._gpu():
                    ours = min(ours, gpu._times(costs, crossing, inner, is_whole)[0])
        return ours, theirs


def _is_integer(node: Node) -> bool:
    return any(map(_is_small, node.operands[:2]))


def _is_small(tensor: Tensor) -> bool:
    return tensor.type in (TensorType.INT8, TensorType.UINT8, TensorType.INT4)

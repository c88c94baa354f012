"""The two kinds of work that an executor does: a node on NumPy, and a partition on the device."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Mapping

from delegate.compiler.plan import KernelTime
from delegate.execution.partitions import Runner
from delegate.execution.tensor_store import TensorStore
from delegate.graph import Array, Node, Shape
from delegate.ops.control.subgraphs import CallOnce
from delegate.ops.core.applying import NodeEvaluator, describe, errors_attributed_to
from delegate.state import State


class NodeCall:
    def __init__(self, node: Node, evaluate: NodeEvaluator, store: TensorStore, inputs: list[int], outputs: list[int]):
        self.inputs, self.outputs = inputs, outputs
        self.dead: list[int] = []
        """The slots that no later call reads."""
        self._node, self._evaluate, self._values = node, evaluate, store.values
        self.runs_once = isinstance(node.op, CallOnce)

    def fast_path(self) -> Callable[[], None]:
        return self.run

    def run(self) -> None:
        values = self._values
        try:
            results = self._evaluate(*[values[slot] for slot in self.inputs])
        except Exception:
            with errors_attributed_to(self._node):  # Entered only here, since it costs as much as a small op.
                raise
        for slot, result in zip(self.outputs, results, strict=True):
            values[slot] = result
        for slot in self.dead:
            values[slot] = None

    def profile(self) -> list[KernelTime]:
        start = time.perf_counter()
        self.run()
        return [KernelTime(f"NumPy {describe(self._node)}", (self._node.op.name,), time.perf_counter() - start)]


class PartitionCall:
    """Runs a delegated partition on the buffers of its tensors. It is bound again when one of them is reallocated."""

    runs_once = False

    def __init__(self, runner: Runner, store: TensorStore, inputs: list[int], outputs: list[int]):
        self.inputs, self.outputs = inputs, outputs
        self._runner, self._store = runner, store
        self.frozen_shapes: list[Shape] | None = None
        """Those of the inputs, if they never change."""
        self._bound: dict[int, Array] = {}
        self._unpinned = inputs
        self._is_bound = False

    @property
    def nbytes(self) -> int:
        return self._executable.nbytes if self._is_bound else 0

    def bind(self, shapes: list[Shape]) -> None:
        """Compile for these input shapes, unless that was done before."""
        self._is_bound = False
        self._executable = self._runner.prepare(tuple(shapes))
        reserve = self._store.reserve
        inputs = [reserve(slot, shape) for slot, shape in zip(self.inputs, shapes, strict=True)]
        outputs = [reserve(*pair) for pair in zip(self.outputs, self._executable.output_shapes, strict=True)]
        self._bound = dict(zip(self.inputs, inputs, strict=True))
        self._arrays = [self._store.states.get(slot, buffer) for slot, buffer in self._bound.items()], outputs
        self._call = self._executable.bind(*self._arrays)
        self._is_bound = True

    def freeze_shapes(self, shapes: list[Shape], pinned: set[int]) -> None:
        """Promise that the shapes never change, and that the `pinned` slots are written only in their buffers."""
        self._unpinned = [slot for slot in self.inputs if slot not in pinned]
        self.frozen_shapes = shapes

    def redirected(
        self, arrays: Mapping[int, Array], updates: Mapping[int, tuple[int, State]]
    ) -> list[Callable[[], object]]:
        """The steps of a run that uses `arrays` for their slots, and not the store's buffers. Shapes must be frozen.

        `updates` has, for an output, the input that it replaces and the State that holds both.
        """
        assert self.frozen_shapes is not None
        store, replacing = self._store, {slot: updates[slot] for slot in self.outputs if slot in updates}
        in_place = tuple((self.inputs.index(old), self.outputs.index(new)) for new, (old, _) in replacing.items())
        executable = self._runner.prepare(self.frozen_shapes, in_place)
        states = store.states | dict(replacing.values())

        def array(slot: int, shape: Shape) -> Array:
            return arrays[slot] if slot in arrays else store.reserve(slot, shape)

        inputs = [
            states.get(slot) or array(slot, shape) for slot, shape in zip(self.inputs, self.frozen_shapes, strict=True)
        ]
        results = zip(self.outputs, executable.output_shapes, strict=True)
        run = executable.bind(inputs, [array(slot, shape) for slot, shape in results if slot not in replacing])
        return [*(functools.partial(store.move_to_buffer, slot) for slot in self._unpinned), run]

    def fast_path(self) -> Callable[[], None]:
        """`run`, without its checks if they can never find anything."""
        return self._call if self._is_bound and self.frozen_shapes is not None and not self._unpinned else self.run

    def run(self) -> None:
        if self._unpinned or not self._is_bound:
            self._refresh_inputs()
        self._call()

    def profile(self) -> list[KernelTime]:
        self._refresh_inputs()
        times = self._executable.profile(*self._arrays)
        self._call()  # Profiling leaves variable tensors as they were.
        return times

    def _refresh_inputs(self) -> None:
        move_to_buffer = self._store.move_to_buffer
        moved = [slot for slot in self._unpinned if move_to_buffer(slot) is not self._bound.get(slot)]
        if moved or not self._is_bound:
            self.bind([self._store.buffers[slot].shape for slot in self.inputs])

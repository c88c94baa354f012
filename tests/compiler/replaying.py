"""Runs a CPU program's tasks on labels instead of values: each byte says which byte of which buffer it holds."""

import functools
import itertools

import numpy as np

from delegate.compiler.codegen.nest import Axis
from delegate.compiler.ir.steps import Contraction
from delegate.compiler.ir.views import View
from delegate.compiler.plan import ARENA

_NOTHING = -1


def replay(found):
    """Asserts that every byte read holds what its reader expects, whichever worker takes a task and whenever."""
    machine = _Machine(found)
    for wave in found.program.waves:
        machine.run(wave)
    for buffer in found.fused.outputs:
        assert np.array_equal(machine.memory[machine.whole(buffer)], machine.labels(buffer, np.arange(buffer.nbytes)))


class _Machine:
    def __init__(self, found):
        self._found, self._numbers = found, {}
        sizes = [found.plan.arena_bytes, 0, *[0] * len(found.plan.weights)]
        sizes += [buffer.nbytes for buffer in found.memory.in_own_regions]
        self._regions = [0, *itertools.accumulate(sizes)]
        self.memory = np.full(self._regions[-1], _NOTHING)
        for buffer in found.fused.inputs:
            self.memory[self.whole(buffer)] = self.labels(buffer, np.arange(buffer.nbytes))

    def whole(self, buffer):
        region, offset = self._found.memory.place(buffer)
        assert region != ARENA or self._found.plan.header_bytes <= offset <= self._regions[1] - buffer.nbytes
        return slice(self._regions[region] + offset, self._regions[region] + offset + buffer.nbytes)

    def labels(self, buffer, positions):
        return self._numbers.setdefault(buffer, len(self._numbers)) * 2**32 + positions

    def run(self, wave):
        """Each task sees only earlier stages and itself. No two may want different things at one address."""
        self.memory[self.whole(wave.scratch.buffer)] = _NOTHING
        claims = np.full_like(self.memory, _NOTHING)
        claims[self.whole(wave.scratch.buffer)] = _NOTHING - 1
        for task in wave.tasks:
            memory, scratch = self.memory.copy(), np.full(wave.scratch.shape[1], _NOTHING)
            for call in task.calls:
                if call.job in wave.jobs:
                    self._call(call, memory, scratch, claims)
                else:
                    (to, start), length = call.pointers, call.job.views[0].size
                    scratch[to : to + length] = scratch[start : start + length].copy()
        self.memory = np.where(claims > _NOTHING, claims, self.memory)

    def _call(self, call, memory, scratch, claims):
        """The kernel's step has the layout of the job's own, on other buffers."""
        step = call.job.kernel.step
        chosen, written = _chosen(call, step), step.writes
        triples = zip(call.job.kernel.views, call.job.views, call.pointers, strict=True)
        for alike, view, pointer in sorted(triples, key=lambda triple: triple[0] in written):
            if view.is_constant:
                continue
            size, elements = view.dtype.itemsize, _elements(step, alike, view, chosen)
            positions = (elements[:, np.newaxis] * size + np.arange(size)).ravel()
            labels = self.labels(view.buffer, positions)
            if isinstance(pointer, View):
                space, addresses = memory, self.whole(view.buffer).start + positions
                allowed = [_NOTHING, labels]
                if alike in written and view.buffer in self._found.replaced:
                    # It may only take the place of the very bytes that this call has just read.
                    allowed = [self.labels(self._found.replaced[view.buffer], positions)]
                assert np.any([claims[addresses] == each for each in allowed], axis=0).all()
                claims[addresses] = labels
            else:
                space, addresses = scratch, pointer - view.offset * size + positions
                assert 0 <= addresses.min() <= addresses.max() < len(scratch)
            if alike in written:
                space[addresses] = labels
            assert np.array_equal(space[addresses], labels)


@functools.lru_cache(maxsize=256)
def offsets(view):
    """The position in its buffer of each element of a view."""
    exprs = (index * stride for index, stride in zip(np.indices(view.shape, sparse=True), view.strides, strict=True))
    return sum(exprs, np.full(view.shape, view.offset))


def _chosen(call, step):
    """Which indices of the step the call's parts cover."""
    axes, stored = [Axis(1, {}), *call.job.kernel.outer_axes], step.stores[0].view
    tiles = np.unravel_index(np.arange(call.first, call.last), [axis.tiles for axis in axes])
    covered, strides, inner = np.zeros((call.last - call.first, 1), int), np.zeros(len(step.shape), int), 1
    for axis, tile in reversed(list(zip(axes, tiles, strict=True))):
        covered = (covered[..., np.newaxis] + inner * _positions(axis, tile)[:, np.newaxis]).reshape(len(tile), -1)
        # An axis of the routine stands for those of the step whose strides lie within its span.
        unit, own = abs(axis.stride(stored)), np.abs(np.array(stored.strides, int))
        strides += inner * np.where((unit <= own) & (own < unit * axis.size), own // max(unit, 1), 0)
        inner *= axis.size
    mask = np.zeros(inner, bool)
    mask[covered] = True
    return mask[offsets(View(stored.buffer, step.shape, tuple(strides.tolist())))]


def _positions(axis, tiles):
    """What each of these tiles covers of the axis."""
    width = axis.block * axis.lanes
    starts = np.minimum(tiles * width, axis.size - width) if axis.lanes == 1 else tiles * width
    vectors = np.minimum(np.add.outer(starts, np.arange(axis.block) * axis.lanes), axis.size - axis.lanes)
    return np.add.outer(vectors, np.arange(axis.lanes)).reshape(len(tiles), -1)


def _elements(step, alike, view, chosen):
    if alike in step.tables:
        return np.arange(view.buffer.size)
    if isinstance(step.core, Contraction) and alike == step.core.left:
        chosen = chosen.any(axis=-1)
    touched = np.zeros(view.buffer.size, bool)
    touched[offsets(view)[chosen]] = True
    return np.flatnonzero(touched)

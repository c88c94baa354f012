"""Updating buffers in place: partial updates, and state.

Until here each element is written once, which is what lets fusion move work freely. Now that the order is settled, a
new value takes the place of the old one wherever nothing reads the old one afterwards. Elsewhere a step copies it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from delegate.compiler.ir.expressions import Load
from delegate.compiler.ir.steps import Computation, Step, Store
from delegate.compiler.ir.views import Buffer, View


def mutate_in_place(computation: Computation) -> Computation:
    """The result has no `new_states`, and no buffer in it has a `base`."""
    if not computation.states and not any(step.writes[0].buffer.base for step in computation.steps):
        return computation
    mutation = _Mutation(computation)
    steps = [*mutation.with_bases_copied(), *mutation.state_copies()]
    renamed = [step.moved(mutation.renamed) if mutation.renames(step) else step for step in steps]
    return replace(computation, steps=renamed, outputs=list(map(mutation.home, computation.outputs)), new_states=[])


class _Mutation:
    def __init__(self, computation: Computation) -> None:
        self._computation = computation
        self._new_states = dict(zip(computation.states, computation.new_states, strict=True))
        self._results = set(computation.results)
        self._replaced: dict[Buffer, Buffer] = {}
        """For a buffer, the one whose memory it takes over."""
        self._last_use: dict[Buffer, int] = {}
        """The last step that touches a buffer's memory, or that updates a copy of it."""
        self._first_write: dict[Buffer, int] = {}
        self._becomes: defaultdict[Buffer, set[Buffer]] = defaultdict(set)
        """The results that are made from a buffer by partial updates."""
        for position, step in enumerate(computation.steps):
            self._last_use.update((view.buffer, position) for view in step.views)
            for view in step.writes:
                self._first_write.setdefault(view.buffer, position)
            if base := step.writes[0].buffer.base:
                self._last_use[base] = position
        for result in self._results:
            version: Buffer | None = result
            while version:
                self._becomes[version].add(result)
                version = version.base

    def with_bases_copied(self) -> Iterator[Step]:
        for position, step in enumerate(self._computation.steps):
            updated = step.writes[0].buffer
            if base := updated.base:
                if self._can_overwrite(base, position, step):
                    self._take_over(updated, self.home(base))
                else:
                    yield _copy(base, updated, step)
                updated.base, self.home(updated).is_mutable = None, True
            yield step

    def state_copies(self) -> Iterator[Step]:
        """The steps that end the run, for the states whose new values could not be written where they belong."""
        for state, new in self._new_states.items():
            if not state.size or self.home(new) is state:
                continue
            if not self.home(new).is_mutable and self._last_use.get(state, -1) < self._first_write[new]:
                self._take_over(new, state)
            else:
                yield _copy(new, state, None)

    def home(self, buffer: Buffer) -> Buffer:
        return self._replaced.get(buffer, buffer)

    def renames(self, step: Step) -> bool:
        return any(view.buffer in self._replaced for view in step.views)

    def renamed(self, view: View) -> View:
        return view._replace(buffer=self.home(view.buffer))

    def _can_overwrite(self, base: Buffer, position: int, step: Step) -> bool:
        is_read_later = self._last_use[base] > position or any(view.buffer is base for view in step.reads)
        if is_read_later or base.data is not None or base in self._results or base in self._computation.inputs:
            return False
        # A state's memory ends the run with its own new value, so no other result may be left there.
        new_state = self._new_states.get(self.home(base))
        return new_state is None or self._becomes[step.writes[0].buffer] <= {new_state}

    def _take_over(self, buffer: Buffer, home: Buffer) -> None:
        self._replaced[buffer] = home
        if home in self._new_states:
            self._last_use[home] = max(self._last_use.get(home, -1), self._last_use[buffer])


def _copy(source: Buffer, destination: Buffer, helped: Step | None) -> Step:
    read, written = (View.dense(buffer, (buffer.size,)) for buffer in (source, destination))
    return Step(read.shape, None, [Store(written, Load(read.dtype, view=read))], helped.nodes if helped else [])

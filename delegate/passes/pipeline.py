"""The passes in their order. None changes what is rounded, or a NaN, an infinity or the sign of a zero."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from delegate.graph import Editor, Graph, Node
from delegate.passes.dilation import recover_dilation
from delegate.passes.fold_padding import fold_padding
from delegate.passes.redundancy import drop_identities, merge_common_subexpressions, propagate_constants, trim
from delegate.passes.scaling import fold_scale_and_shift
from delegate.passes.transposes import merge_transposes, sink_transposes

Pass: TypeAlias = Callable[[Editor], None]

PASSES: tuple[Pass, ...] = (
    propagate_constants,
    trim,
    merge_transposes,
    drop_identities,
    merge_common_subexpressions,
    sink_transposes,
    merge_transposes,
    recover_dilation,
    drop_identities,
    # The folds ask for a tensor's only reader, so readers that no longer matter must go first.
    trim,
    fold_padding,
    fold_scale_and_shift,
    trim,
)


@dataclass(frozen=True)
class Removal:
    """Where a node went."""

    node: Node
    by: str
    """The name of the pass."""
    heir: Node | None
    """The node that took over its work, if there was any. A later pass may have removed that one too."""


def optimize(
    graph: Graph, passes: Sequence[Pass] = PASSES, observe: Callable[[str, Graph], None] = lambda name, graph: None
) -> list[Removal]:
    """Rewrite a graph in place for its present input shapes. Its inputs and outputs stay the same tensors.

    The shapes of all its tensors must follow from those. `observe` gets each pass's name, and the graph after it.
    """
    editor = Editor(graph)
    removals: list[Removal] = []
    for rewrite in passes:
        rewrite(editor)
        editor.commit()
        removed = itertools.islice(editor.removed.items(), len(removals), None)
        removals += [Removal(node, rewrite.__name__, heir) for node, heir in removed]
        observe(rewrite.__name__, graph)
    return removals

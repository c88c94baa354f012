"""What the CPU and GPU kernels of attention share. Each fills in a template of OpenCL C."""

from __future__ import annotations

import abc
import math
from string import Template

from delegate.compiler.codegen.formulas import FLOAT, literal
from delegate.compiler.codegen.prelude import resource
from delegate.compiler.codegen.source import Index
from delegate.compiler.codegen.writer import Writer
from delegate.compiler.ir.steps import KEY_BLOCK, Attention, Step
from delegate.compiler.kernels.kernel import Kernel
from delegate.compiler.target import Target
from delegate.sizes import estimate


class AttentionKernel(Kernel, abc.ABC):
    """A part is one tile of rows, in one split of one member of the batch."""

    kind = "attention"

    def __init__(self, step: Step, target: Target, tile_rows: int) -> None:
        super().__init__(step, target)
        assert isinstance(step.core, Attention)
        self.core, self.tile_rows = step.core, tile_rows
        *batch, splits, self.rows, _ = step.shape
        self.counts = [*batch, splits, -(-self.rows // tile_rows)]
        self.parts, self.has_overlaps = math.prod(map(estimate, self.counts)), False
        self.schedule = f"{tile_rows} rows, {splits} splits"

    def write_part(self, writer: Writer, part: Index, package: str, template: str, **sizes: object) -> None:
        """In the template, `QUERY(row, channel)` and its like stand for elements of the part's operands."""
        core, (output,) = self.core, self.step.writes
        *batch, split, tile = writer.source.delinearize(part, self.counts, "place")
        roles = dict(zip(["query", "key", "value", "bias", "is_visible"], core.operands, strict=True))
        macros = {}
        for role, view in (roles | {"output": output}).items():
            outer = [*batch, split] if view is output else batch
            macros[role] = writer.element_macro(view, outer) if view else "0" if role == "bias" else "1"
        for role, text in macros.items():
            writer.source.line(f"#define {role.upper()}(outer, inner) ({text})")
        fields = {
            "split": split, "splits": core.splits, "first_row": tile * self.tile_rows, "rows": self.rows,
            "tile_rows": self.tile_rows, "keys": core.keys.shape[-2], "depth": core.keys.shape[-1],
            "channels": core.values.shape[-1], "block": KEY_BLOCK, "span": core.span, "masking": self._masking(),
            "scale": literal(core.scale, FLOAT).text, "beta": literal(core.beta, FLOAT).text,
        }  # fmt: skip
        for line in Template(resource(package, template)).substitute(fields | sizes).splitlines():
            writer.source.line(line)
        for role in macros:
            writer.source.line(f"#undef {role.upper()}")

    def _masking(self) -> str:
        """Statements that turn `score`, a scaled product, into the softmax's input. `bias` and `lowest` are at hand."""
        if self.core.bias is None:
            return ""
        if self.core.bias_replaces:
            return "score = bias == 0.0f ? score : bias;"
        # LiteRT's ADD keeps its result finite.
        return "score += bias; score = score < lowest ? lowest : score;"


def unrolled_loop(name: str, count: int) -> str:
    return f'_Pragma("unroll") for (int {name} = 0; {name} < {count}; {name}++)'

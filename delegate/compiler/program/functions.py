"""Rendering each distinct kernel once, as a named function."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from delegate.cancelling import stop_if_unwanted
from delegate.compiler.codegen.writer import InPlace
from delegate.compiler.kernels.kernel import HELPER, Function, Kernel
from delegate.compiler.kernels.sharing import Job


def op_names(jobs: Iterable[Job[Any]]) -> tuple[str, ...]:
    """Those of the nodes whose main work the jobs do or, if there are none, of the nodes that they help."""
    steps = [job.step for job in jobs]
    nodes = [node for step in steps for node in step.main_nodes] or [node for step in steps for node in step.nodes]
    return tuple(node.op.name for node in dict.fromkeys(nodes))


class Functions:
    """Numbered in the order of first use. Kernels whose sizes are arguments may come to the same function."""

    def __init__(self) -> None:
        self._by_kernel: dict[tuple[Kernel, InPlace | None], int] = {}
        self._by_text: dict[Function, int] = {}
        self.kernels: list[Kernel] = []
        self.rendered: list[Function] = []

    def number(self, kernel: Kernel, in_place: InPlace | None = None) -> int:
        if (kernel, in_place) not in self._by_kernel:
            stop_if_unwanted()
            if (function := kernel.render(in_place)) not in self._by_text:
                self._by_text[function] = len(self.kernels)
                self.kernels.append(kernel)
                self.rendered.append(function)
            self._by_kernel[kernel, in_place] = self._by_text[function]
        return self._by_kernel[kernel, in_place]

    def name(self, number: int) -> str:
        return f"{self.kernels[number].kind}{number}"

    def definitions(self, qualifier: str) -> tuple[str, ...]:
        return tuple(
            f"{function.helper}// {kernel.schedule}\n{qualifier} void {self.name(number)}{function.text}\n".replace(
                HELPER, f"{self.name(number)}_epilogue"
            )
            for number, (kernel, function) in enumerate(zip(self.kernels, self.rendered, strict=True))
        )

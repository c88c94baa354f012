"""Calling a model's named entry points."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from delegate.graph import Graph, Signature
from delegate.runtime import access
from delegate.runtime.details import Details, tensor_details
from delegate.runtime.session import Session

_LEAST_LENT = 4 * 2**20
"""Bytes of inputs that take longer to copy than a partition takes to be bound to other arrays."""


def signature_indices(signature: Signature, subgraphs: list[Graph]) -> dict[str, dict[str, int]]:
    """The tensor index of each input and output name, sorted by name as in LiteRT."""
    indices = subgraphs[signature.subgraph].tensor_indices()
    sides = {"inputs": signature.inputs, "outputs": signature.outputs}
    return {side: {name: indices[named[name]] for name in sorted(named)} for side, named in sides.items()}


class SignatureRunner:
    """One signature as a function. Get it from `Interpreter.get_signature_runner`."""

    def __init__(self, session: Session, signature: Signature) -> None:
        self._session, self._subgraph = session, signature.subgraph
        self._inputs, self._outputs = signature_indices(signature, session.subgraphs).values()
        self._slots = list(self._outputs.values())

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, Any]:
        """Resize to fit the inputs, allocate, run, and return new arrays by name. The inputs never change."""
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"The signature takes the inputs {list(self._inputs)}, but got {sorted(inputs)}")
        session, subgraph, size = self._session, self._subgraph, 0
        arrays = {self._inputs[name]: np.asarray(value) for name, value in inputs.items()}
        with session.lock:
            for index, array in arrays.items():
                session.resize(subgraph, index, array.shape)
                size += array.nbytes
            session.allocate(subgraph)
            if size >= _LEAST_LENT and (results := session.invoke_on(subgraph, arrays, self._slots)) is not None:
                return {
                    name: results[index] if results[index].ndim else results[index][()]
                    for name, index in self._outputs.items()
                }
            for index, array in arrays.items():
                access.write(session, subgraph, index, array)
            session.invoke(subgraph)
            return {name: access.read(session, subgraph, index) for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return self._details(self._inputs)

    def get_output_details(self) -> dict[str, Details]:
        return self._details(self._outputs)

    def _details(self, indices: dict[str, int]) -> dict[str, Details]:
        with self._session.lock:
            return {name: tensor_details(self._session, self._subgraph, index) for name, index in indices.items()}

"""The public interpreter."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy import ndarray
from numpy.typing import ArrayLike

from delegate.execution.evaluation import CustomFunction
from delegate.graph import Array
from delegate.runtime import access
from delegate.runtime.allocation import Setup
from delegate.runtime.arguments import (
    OpResolverType,
    choose_delegate,
    custom_functions,
    load_model,
    require_thread_count,
)
from delegate.runtime.details import Details, node_details, tensor_details
from delegate.runtime.session import Session
from delegate.runtime.signature import SignatureRunner, signature_indices

if TYPE_CHECKING:
    from delegate.compiler.plan import KernelTime
    from delegate.delegation.delegate import Delegate
    from delegate.delegation.report import Report


class Interpreter:
    """Runs a .tflite model. Its arguments, methods and exception types are those of LiteRT's `Interpreter`.

    `custom_ops` maps the name of a custom op to `function(*inputs, options: bytes)`, which returns the op's outputs.
    The four switches before it tune parts of LiteRT that have no counterpart here, and have no effect.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | bytearray | memoryview | None = None,
        experimental_delegates: Sequence[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        *,
        custom_ops: Mapping[str, CustomFunction] | None = None,
    ) -> None:
        require_thread_count(num_threads)
        functions = custom_functions(custom_ops or {})
        self._compresses_zero_points = experimental_compress_quantization_zero_points
        self._model = load_model(model_path, model_content)
        chosen = choose_delegate(experimental_delegates or (), experimental_op_resolver_type)
        self._delegate_session = None if chosen is None else chosen.apply(num_threads, "numpy")
        setup = Setup(
            self._model.subgraphs,
            self._delegate_session,
            clustering=not experimental_disable_delegate_clustering,
            preserve=experimental_preserve_all_tensors,
            custom_ops=functions,
            origin=self._delegate_session and self._delegate_session.origin_of(self._model),
        )
        self._session = Session(setup, num_threads)
        main = self._model.subgraphs[0]
        indices = main.tensor_indices()
        self._inputs, self._outputs = ([indices[tensor] for tensor in side] for side in (main.inputs, main.outputs))

    @property
    def experimental_compress_quantization_zero_points(self) -> bool:
        return self._compresses_zero_points

    def allocate_tensors(self) -> None:
        """Infer shapes, partition and compile. Raises RuntimeError if the model cannot run at the present shapes."""
        with self._session.lock:
            self._session.allocate(0)

    def resize_tensor_input(self, input_index: int, tensor_size: ArrayLike, strict: bool = False) -> None:
        """Call `allocate_tensors` afterwards. If `strict`, only sizes that are -1 in the shape signature may change."""
        with self._session.lock:
            access.resize(self._session, 0, input_index, tensor_size, strict)

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copy in a value, which must have the tensor's type and shape."""
        session = self._session
        with session.lock:
            buffer = session.plain_buffers.get(tensor_index)
            if (
                buffer is not None
                and type(value) is ndarray
                and value.dtype is buffer.dtype
                and value.shape == buffer.shape
            ):
                buffer[...] = value
            else:
                access.write(session, 0, tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Any:
        """A copy of a tensor. Intermediates are kept only with `experimental_preserve_all_tensors`."""
        session = self._session
        with session.lock:
            if subgraph_index == 0 and tensor_index in session.plain_buffers:
                return session.plain_buffers[tensor_index].copy()
            return access.read(session, subgraph_index, tensor_index)

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a view of the tensor. A view follows the tensor until a shape changes."""
        session = self._session

        def view() -> Array:
            with session.lock:
                session.expose(0, tensor_index)
                session.watch(0)
                return access.view(session, 0, tensor_index).view()

        return view

    def invoke(self) -> None:
        session = self._session
        with session.lock:
            if run := session.plain_run:
                run()
            else:
                session.invoke(0)

    def profile(self) -> list[KernelTime]:
        """Invoke once, and return the time of each device kernel and NumPy node in execution order."""
        with self._session.lock:
            return self._session.profile(0)

    def report(self) -> Report | None:
        """What the delegate did to this interpreter's model, or None if there is no delegate."""
        return None if self._delegate_session is None else self._delegate_session.report()

    def reset_all_variables(self) -> None:
        """Zero the variable tensors. As in LiteRT, resource variables keep their values."""
        with self._session.lock:
            self._session.reset_variables()

    def num_subgraphs(self) -> int:
        return len(self._model.subgraphs)

    def get_input_details(self) -> list[Details]:
        return self._details(0, self._inputs)

    def get_output_details(self) -> list[Details]:
        return self._details(0, self._outputs)

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        return self._details(subgraph_index, range(len(self._session.graph(subgraph_index).tensors)))

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        signatures = self._get_full_signature_list()
        return {key: {side: list(names) for side, names in sides.items()} for key, sides in signatures.items()}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """The key may be left out if the model has just one signature."""
        signatures = self._model.signatures
        key = next(iter(signatures)) if signature_key is None and len(signatures) == 1 else signature_key
        if key is None or key not in signatures:
            raise ValueError(f"Invalid signature_key {signature_key!r}: the model's signatures are {list(signatures)}")
        return SignatureRunner(self._session, signatures[key])

    # Private in LiteRT too, but its users' scripts rely on them.

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return {key: signature_indices(found, self._model.subgraphs) for key, found in self._model.signatures.items()}

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int = 0) -> Details:
        return self._details(subgraph_index, [tensor_index])[0]

    def _get_op_details(self, op_index: int) -> Details:
        details = self._get_ops_details()
        if not 0 <= op_index < len(details):
            raise ValueError(f"Invalid node index {op_index}: the model has {len(details)} nodes")
        return details[op_index]

    def _get_ops_details(self) -> list[Details]:
        return node_details(self._model.subgraphs[0])

    def _details(self, subgraph: int, indices: Iterable[int]) -> list[Details]:
        with self._session.lock:
            return [tensor_details(self._session, subgraph, index) for index in indices]


class InterpreterWithCustomOps(Interpreter):
    """LiteRT's class of this name. Its registerers add native kernels to LiteRT, and have no effect here.

    An op that only they implement is refused by name, unless `custom_ops` has a function for it.
    """

    def __init__(self, custom_op_registerers: Sequence[object] | None = None, **keywords: Any) -> None:
        super().__init__(**keywords)

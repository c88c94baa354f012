"""Our TfLiteDelegate, the struct through which a host (LiteRT's interpreter, or another TFLite's) uses the delegate.

The host calls its `Prepare` for each subgraph, and we claim nodes. The host groups those into partitions, replaces each
with one node of ours, and calls that node's `prepare` and `invoke`.
"""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import itertools
import logging
import weakref
from collections.abc import Callable
from ctypes import c_int, c_void_p

from delegate.delegation.delegate import BY_ADDRESS, Delegate
from delegate.delegation.runtime_context import RuntimeContext
from delegate.delegation.session import Claim, DelegateSession
from delegate.graph import Graph
from delegate.host.callbacks import immortal, status_callback
from delegate.host.composites import Composites
from delegate.host.context import Context, Subset, allocate
from delegate.host.kernel import Kernel
from delegate.host.reader import read_graph, withhold
from delegate.host.structs import TfLiteDelegate, TfLiteDelegateParams, TfLiteNode, TfLiteRegistration
from delegate.passes.opening import likely_shapes, placeholder_axes

# We work out the shapes of our own outputs. Asking the host to propagate them too would make it prepare the nodes
# that we have taken, and so refuse a model whose custom ops only we know.
_ALLOW_DYNAMIC_TENSORS = 1

_logger = logging.getLogger(__name__)
_attachments: dict[int, _Attachment] = {}
_kernels: weakref.WeakValueDictionary[int, Kernel] = weakref.WeakValueDictionary()
_handles = itertools.count(1)


def native_delegate(delegate: Delegate) -> int:
    """The address of a new TfLiteDelegate, which a host can apply while `delegate` lives.

    Its 56 bytes are never freed: a host reads them until it is destroyed, and nothing ties that to the delegate's life.
    """
    address = allocate(ctypes.sizeof(TfLiteDelegate))
    struct = TfLiteDelegate.from_address(address)
    struct.Prepare = status_callback(_prepare_delegate)
    struct.FreeBufferHandle, struct.flags = _RELEASE, _ALLOW_DYNAMIC_TENSORS
    BY_ADDRESS[address] = delegate
    return address


class _Attachment:
    """What one delegate keeps for one subgraph of a host, for exactly as long as the subgraph and its constants live.

    A kernel's own `init` and `free` would not do: on a resize a host may free its kernels and prepare its delegates
    afresh. So an empty tensor holds this object's key as its buffer handle, which the host frees only when it dies.
    """

    def __init__(
        self, context: Context, delegate: int, delegate_session: DelegateSession, composites: Composites
    ) -> None:
        self.delegate_session, self.composites = delegate_session, composites
        self._context, self._delegate = context, delegate
        self._kernels: dict[Subset, Kernel] = {}
        self._graph = read_graph(context)
        composites.read_ops(context, self._graph)
        runtime = composites.runtime_context(self._graph)
        # The host asks only once, before the program has resized anything.
        self._has_placeholders = context.subgraph_index() == 0 and bool(axes := placeholder_axes(self._graph))
        if self._has_placeholders:
            runtime = dataclasses.replace(runtime, likely_shapes=likely_shapes(self._graph, axes, runtime.subgraphs))
        self._claim = _claim(context, self._graph, delegate_session, runtime)
        composites.note_taken(context.subgraph_index(), _claimed(context, self._graph, self._claim))
        anchor = context.add_tensor()
        anchor.delegate, anchor.buffer_handle = delegate, next(_handles)
        _attachments[anchor.buffer_handle] = self

    @staticmethod
    def find(context: Context, delegate: int) -> _Attachment | None:
        handles = (tensor.buffer_handle for tensor in context.newest_tensors() if tensor.delegate == delegate)
        return next((_attachments[handle] for handle in handles if handle in _attachments), None)

    def replace_nodes(self) -> None:
        """Have the host put a node of ours in place of each partition of the claimed nodes."""
        context = self._context
        context.replace(_claimed(context, self._graph, self._claim), _registration(), self._delegate)
        indices = self._graph.tensor_indices()
        for node, _ in map(context.node, context.execution_plan()):
            if node.delegate == self._delegate:
                subset = Subset.of(TfLiteDelegateParams.from_address(node.builtin_data))
                if subset not in self._kernels:
                    nodes = [self._graph.nodes[index] for index in subset.nodes]
                    outputs = [self._graph.tensors[index] for index in subset.outputs]
                    self._kernels[subset] = Kernel(
                        context, self._claim.runner(nodes, outputs), indices, self._has_placeholders
                    )
                node.user_data = id(self._kernels[subset])
                _kernels[node.user_data] = self._kernels[subset]


def _claim(context: Context, graph: Graph, delegate_session: DelegateSession, runtime: RuntimeContext) -> Claim:
    """Choose the nodes to delegate, such that the host will group them into the partitions that we expect.

    A host may or may not reorder nodes to make fewer partitions, and does not say which. So this tries both ways, and
    compares each with the host's preview.
    """
    subgraph, indices = context.subgraph_index(), graph.node_indices()
    for clustering in (True, False):
        claim = delegate_session.claim(graph, subgraph, clustering, runtime)
        ours = {frozenset(indices[node] for node in part.nodes) for part in claim.partitions if part.delegated}
        if ours == {frozenset(subset.nodes) for subset in context.preview(_claimed(context, graph, claim))}:
            return claim
    for node in graph.nodes:
        if not all(tensor.is_constant for tensor in node.static_operands):
            withhold(node, "it needs a computed shape, and the host may cut its partition anywhere")
    return delegate_session.claim(graph, subgraph, context=runtime)


def _claimed(context: Context, graph: Graph, claim: Claim) -> list[int]:
    """The claimed nodes that the host still runs itself."""
    plan = set(context.execution_plan())
    return [index for index, node in enumerate(graph.nodes) if node in claim.nodes and index in plan]


def _prepare_delegate(address: int, delegate: int) -> None:
    """Called for each subgraph in turn. An error would fail the host, so on any problem this claims no nodes."""
    context = Context(address)
    if not context.is_known():
        _warn_of_unknown_host()
    elif attachment := _Attachment.find(context, delegate) or _attach(context, delegate):
        attachment.replace_nodes()


def _attach(context: Context, delegate: int) -> _Attachment | None:
    try:
        main = _Attachment.find(context.sibling(0), delegate)
        if main is None:
            return _Attachment(context, delegate, BY_ADDRESS[delegate].apply(context.num_threads, "host"), Composites())
        if main.composites.never_runs(context.subgraph_index()):
            return None
        return _Attachment(context, delegate, main.delegate_session, main.composites)
    except Exception as error:
        if delegate in BY_ADDRESS and BY_ADDRESS[delegate].options.strict:
            raise
        _logger.warning("A subgraph is left to the host, because examining it failed: %r", error)
        _logger.debug("The failure in full.", exc_info=error)
        return None


@functools.cache
def _warn_of_unknown_host() -> None:
    _logger.warning(
        "Nothing is delegated: this interpreter's structs are not the ones that the OpenCL delegate knows. "
        "It needs TFLite 2.14 or later, or LiteRT, on a 64-bit POSIX system."
    )


def _prepare_kernel(context: int, node: int) -> None:
    _kernels[TfLiteNode.from_address(node).user_data].prepare()


def _invoke_kernel(context: int, node: int) -> None:
    _kernels[TfLiteNode.from_address(node).user_data].invoke()


def _release(
    context: int, delegate: int, handle: ctypes._Pointer[c_int], pop: Callable[..., object] = _attachments.pop
) -> None:
    """It may run at exit, after this module's globals are gone, and so it uses none."""
    pop(handle[0], None)


_RELEASE = immortal(ctypes.CFUNCTYPE(None, c_void_p, c_void_p, ctypes.POINTER(c_int)), _release)
_NAME = b"OpenCLDelegate"
# The host keeps the name's address, and reads it in error messages for as long as it lives.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_NAME))


@functools.cache
def _registration() -> TfLiteRegistration:
    prepare, invoke = status_callback(_prepare_kernel), status_callback(_invoke_kernel)
    return TfLiteRegistration(prepare=prepare, invoke=invoke, custom_name=_NAME, version=1)

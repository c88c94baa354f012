"""Any sequence of edits, sensible or not, leaves a sound graph, and a refused edit leaves the same graph."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from delegate.errors import EditError
from delegate.graph import Editor, InputPort, Model, OutputPort, Signature, Tensor, TensorType, post_order
from tests.support.dags import OP, dags, scalar

picks = st.integers(0, 50)
positions = st.sampled_from([0, 0, 0, 1, 1, 2, -1])


class Editing(RuleBasedStateMachine):
    @initialize(graph=dags().filter(lambda graph: graph.nodes))
    def open(self, graph):
        self.graph, self.signature = graph, Signature(0, {}, {x.name: x for x in graph.outputs})
        self.editor = Editor(Model([graph], {"main": self.signature}))
        # These remember what has been removed too, so that stale handles are tried.
        self.nodes = list(graph.nodes)
        self.tensors = [*graph.tensors, Tensor.of(np.float32(1)), Tensor.of(np.int32(1)), scalar("stranger")]

    def node(self, pick):
        return self.nodes[pick % len(self.nodes)]

    def tensor(self, pick):
        return self.tensors[pick % len(self.tensors)]

    def state(self):
        self.editor.commit()
        nodes = [(node, node.op, *node.inputs, *node.outputs) for node in self.graph.nodes]
        tensors = [(x, x.name) for x in self.graph.tensors]
        return nodes, tensors, list(self.graph.outputs), self.graph.control_edges, dict(self.signature.outputs)

    def attempt(self, edit):
        """The refusal, if there was one."""
        before = self.state()
        try:
            if node := edit():
                self.nodes.append(node)
                self.tensors += node.outputs
        except EditError as error:
            assert self.state() == before
            return str(error)
        return ""

    @rule(inputs=st.lists(picks, max_size=2), type=st.sampled_from([TensorType.FLOAT32, TensorType.INT32]))
    def add(self, inputs, type):
        self.attempt(lambda: self.editor.add(OP, list(map(self.tensor, inputs)), [scalar("new", type)]))

    @rule(output=picks)
    def add_a_writer_of_a_known_tensor(self, output):
        self.attempt(lambda: self.editor.add(OP, [], [self.tensor(output)]))

    @rule(node=picks)
    def remove(self, node):
        self.attempt(lambda: self.editor.remove(self.node(node)))

    @rule(source=picks, output=positions, node=picks, position=positions)
    def connect(self, source, output, node, position):
        source, node = self.node(source), self.node(node)
        closes_a_cycle = node in post_order(self.graph.nodes, [source], self.graph.control_edges or ())
        refusal = self.attempt(lambda: self.editor.connect(OutputPort(source, output), InputPort(node, position)))
        assert closes_a_cycle or "cycle" not in refusal
        assert refusal or node.inputs[position] is source.outputs[output]

    @rule(node=picks, position=positions)
    def disconnect(self, node, position):
        self.attempt(lambda: self.editor.disconnect(InputPort(self.node(node), position)))

    @rule(old=picks, new=picks)
    def replace_uses(self, old, new):
        old, new = self.tensor(old), self.tensor(new)
        assert self.attempt(lambda: self.editor.replace_uses(old, new)) or old is new or not self.editor.use_count(old)

    @rule(node=picks, inputs=st.lists(picks, max_size=3))
    def replace(self, node, inputs):
        self.attempt(lambda: self.editor.replace(self.node(node), OP, list(map(self.tensor, inputs))))

    @rule(tensor=picks, operands=st.lists(picks, max_size=2))
    def insert_after_a_tensor(self, tensor, operands):
        self.attempt(lambda: self.editor.insert(self.tensor(tensor), OP, *map(self.tensor, operands)))

    @rule(node=picks, position=positions, operand=picks)
    def insert_before_a_port(self, node, position, operand):
        self.attempt(lambda: self.editor.insert(InputPort(self.node(node), position), OP, self.tensor(operand)))

    @rule(node=picks, position=positions)
    def extract(self, node, position):
        self.attempt(lambda: self.editor.extract(self.node(node), position))

    @rule(outputs=st.lists(picks, max_size=3))
    def set_outputs(self, outputs):
        self.attempt(lambda: self.editor.set_outputs(list(map(self.tensor, outputs))))

    @rule()
    def remove_dangling(self):
        assert not self.attempt(self.editor.remove_dangling)
        assert all(any(map(self.editor.use_count, node.outputs)) for node in self.editor.nodes if node.outputs)

    @invariant()
    def the_graph_is_sound(self):
        self.editor.commit()
        graph, ready = self.graph, set(self.graph.inputs)
        for node in graph.nodes:
            assert all(x in ready or x.is_constant for x in node.operands)
            assert ready.isdisjoint(node.outputs)
            assert set(graph.tensors).issuperset(node.operands + node.outputs)
            ready.update(node.outputs)
        assert all(x in graph.tensors and (x in ready or x.is_constant) for x in graph.outputs)
        assert set(self.signature.outputs.values()) == set(graph.outputs)
        assert all(graph.nodes.index(a) < graph.nodes.index(b) for a, b in graph.control_edges or ())

    @invariant()
    def the_editor_agrees_with_a_new_one(self):
        self.editor.commit()
        fresh = Editor(self.graph)
        for tensor in self.graph.tensors:
            ours, theirs = self.editor.connection(tensor), fresh.connection(tensor)
            assert (ours.source, set(ours.destinations)) == (theirs.source, set(theirs.destinations))
            assert ours.is_output == theirs.is_output


TestEditing = Editing.TestCase
TestEditing.settings = settings(max_examples=50, stateful_step_count=30)

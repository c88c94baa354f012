"""Cases of Flex ops, whose oracle is TensorFlow running the original ops. Its answers are kept in a file.

After adding or changing such a case, run `python -m tests.support.flex` where TensorFlow is installed.
"""

import enum
import functools
import hashlib
import inspect
from dataclasses import replace
from pathlib import Path

import numpy as np

from delegate.graph import TensorType
from delegate.ops import REGISTRY
from tests.support.case import Case, case

ANSWERS = Path(__file__).resolve().parents[1] / "cases" / "flex" / "tensorflow_answers.npz"


def flex(name, **attributes):
    return REGISTRY[f"Flex{name}"](**attributes)


def graph_case(name, build, *operands, **fields):
    return _with_answers(Case(f"Flex{name}", build, operands, **fields))


def op_case(label, op, *operands, **fields):
    return _with_answers(case(label, op, *operands, **fields))


def each_of(label, names, *operands, type=None, **fields):
    """One model that applies several ops to the same operands, which is quicker to compile than one for each."""

    def build(builder, random, *tensors):
        return [builder.add(flex(name), *tensors, type=type) for name in names.split()]

    return graph_case(f"-{label}", build, *operands, **fields)


def _with_answers(plain):
    return replace(plain, expected=functools.partial(_recorded, plain))


def _key(plain, feed):
    """The answers to other inputs must not be taken for these."""
    return f"{plain.name} {hashlib.sha256(b''.join(x.tobytes() for x in feed)).hexdigest()[:8]}"


def _recorded(plain, *feed):
    count = len(plain.model().subgraphs[0].outputs)
    with np.load(ANSWERS) as answers:
        return [answers[f"{_key(plain, feed)} {position}"] for position in range(count)]


def _in_tensorflow(graph, feed):
    import tensorflow as tf
    from tensorflow.python.framework import op_def_registry

    values = dict(zip(graph.inputs, feed, strict=True))
    for node in graph.nodes:
        name = node.op.name.removeprefix("Flex")
        definition = op_def_registry.get(name)
        given = [tf.convert_to_tensor(values.get(x, x.data)) for x in node.operands]
        function, arguments = getattr(tf.raw_ops, name), {}
        for argument, keyword in zip(definition.input_arg, inspect.signature(function).parameters, strict=False):
            count = len(given) - (len(definition.input_arg) - 1) if argument.number_attr else None
            arguments[keyword] = [given.pop(0) for _ in range(count)] if count else given.pop(0)
        for attribute, option in node.op.attributes().items():
            value = getattr(node.op, option.name)
            if attribute != "N":
                arguments[attribute] = value.name if isinstance(value, enum.Enum) else value
        if name == "Squeeze":  # Python renames this attribute.
            arguments["axis"] = arguments.pop("squeeze_dims")
        implied = {argument.type_attr for argument in definition.input_arg}
        for argument, tensor in zip(definition.output_arg, node.outputs, strict=False):
            if argument.type_attr and argument.type_attr not in implied:
                arguments[argument.type_attr] = tensor.type.dtype
        if node.outputs[0].type is TensorType.VARIANT and "element_dtype" not in implied:
            arguments |= {x.name: tf.float32 for x in definition.attr if x.name == "element_dtype"}
        values.update(zip(node.outputs, tf.nest.flatten(function(**arguments)), strict=True))
    return [np.asarray(values[tensor]) for tensor in graph.outputs]


def record():
    from tests.cases import CASES

    answers = {}
    for each in (each for each in CASES if each.name.startswith("Flex")):
        for feed in each.feeds():
            outputs = _in_tensorflow(each.model().subgraphs[0], feed)
            answers |= {f"{_key(each, feed)} {position}": output for position, output in enumerate(outputs)}
    np.savez_compressed(ANSWERS, **answers)


if __name__ == "__main__":
    record()

"""Our tables against the installed LiteRT, so that whatever it gains fails here until we have dealt with it."""

import pytest
from ai_edge_litert import schema_py_generated as schema

from delegate.flatbuffer.layout import fields_in, layout, members
from delegate.flatbuffer.operators import _UNIONS, BUILTIN_CODES, unread_options
from delegate.flatbuffer.versions import highest_version
from delegate.graph import TensorType
from delegate.ops import REGISTRY
from tests.support.engines import oracle
from tests.support.schema import pack

TABLES = [name for name in dir(schema) if hasattr(schema, f"{name}T")]


def test_we_know_every_field_of_every_table():
    assert len(TABLES) > 150
    assert {table: layout(table) for table in TABLES} == {table: fields_in(schema, table) for table in TABLES}


def test_we_know_every_op_type_and_kind_of_options():
    assert members(schema.BuiltinOperator) == BUILTIN_CODES
    assert members(schema.TensorType) == {member.name: member.value for member in TensorType}
    assert [members(schema.BuiltinOptions), members(schema.BuiltinOptions2)] == list(_UNIONS.values())


def test_every_option_is_read_but_those_that_are_refused():
    unread = {name: unread_options(kind) for name, kind in REGISTRY.items() if unread_options(kind)}
    assert unread == {"FULLY_CONNECTED": ["quant_spec"]}


def test_quantization_has_only_the_fields_that_the_reader_handles():
    kinds = ["QuantizationParameters", *(kind for kind, tag in members(schema.QuantizationDetails).items() if tag)]
    assert {kind: " ".join(fields_in(schema, kind)) for kind in kinds} == {
        "QuantizationParameters": "min max scale zero_point details_type details quantized_dimension",
        "CustomQuantization": "custom",
        "BlockwiseQuantization": "scales zero_points block_size block_shape",
        "MultiAxisQuantization": "scales zero_points block_size quantized_dimensions",
    }


def is_registered(name, version, resolver):
    code = schema.OperatorCodeT(min(BUILTIN_CODES[name], 127), None, version, BUILTIN_CODES[name])
    graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
    try:
        oracle(pack(schema.ModelT(3, [code], [graph], buffers=[schema.BufferT()])), resolver)
    except ValueError:
        return False
    return True


@pytest.mark.parametrize("resolver", ["BUILTIN_REF", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"])
def test_our_highest_versions_are_those_that_litert_registers(resolver):
    def is_highest(name):
        version = highest_version(name)
        # We also have a few ops that LiteRT lacks.
        return (version == 1 or is_registered(name, version, resolver)) and not is_registered(
            name, version + 1, resolver
        )

    assert [name for name in REGISTRY if name in BUILTIN_CODES and not is_highest(name)] == []

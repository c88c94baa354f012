"""Packing .litertlm files, around the tiny decoder and a tiny tokenizer."""

import functools
import json
import struct
import zlib
from dataclasses import replace

import flatbuffers
from google.protobuf import json_format

from delegate.flatbuffer.generated.litertlm_metadata_pb2 import Metadata
from tests.support.decoders import TALKER
from tests.support.engines import to_bytes

MODEL, SENTENCEPIECE, METADATA, TOKENIZER_JSON, WEIGHTS = 3, 4, 5, 6, 7
START, END = 256, 257
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}{{ message.role[0] }}:{{ message.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}a:{% endif %}"
)
_BLOCK = 16 * 1024


def tokenizer_json(**changes):
    """Byte-level: a token for each byte, numbered as the byte is, and then `<s>` and `</s>`."""
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in plain]
    vocabulary = {chr(byte): byte for byte in plain} | {chr(256 + place): byte for place, byte in enumerate(others)}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    bytewise = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    content = {
        "version": "1.0",
        "added_tokens": [{"id": START, "content": "<s>", **flags}, {"id": END, "content": "</s>", **flags}],
        "pre_tokenizer": bytewise,
        "decoder": bytewise,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }
    text = json.dumps(content | changes).encode()
    return len(text).to_bytes(8, "little") + zlib.compress(text)


def metadata(**changes):
    """The seeded model is kept to lower-case letters, so that its text is tokenized as it was written."""
    fields = {
        "start": {"text": "<s>"},
        "stops": [{"token_ids": {"ids": [END]}}],
        "chat_template": TEMPLATE,
        "suppressed": {"ids": [token for token in range(TALKER.vocabulary) if not "a" <= chr(token) <= "z"]},
    }
    return json_format.ParseDict(fields | changes, Metadata()).SerializeToString()


@functools.cache
def models(**changes):
    sizes = replace(TALKER, **changes)
    embedder = [(MODEL, to_bytes(sizes.build_embedder()), "tf_lite_embedder")] if sizes.separate_embedder else []
    return [(MODEL, to_bytes(sizes.build()), "tf_lite_prefill_decode"), *embedder]


def tiny_bundle(folder, stored=None, **changes):
    """`stored` changes the metadata, and the keywords change the model."""
    text = [(METADATA, metadata(**stored or {}), None), (TOKENIZER_JSON, tokenizer_json(), None)]
    return write_bundle(folder / "tiny.litertlm", [*text, *models(**changes)])


def write_bundle(path, sections):
    """Each section is a kind, its bytes, and a model's role or None. The header is laid out without our schema."""
    builder, tables, body = flatbuffers.Builder(0), [], bytearray()
    for kind, content, role in sections:
        body += bytes(-len(body) % _BLOCK)
        begin = _BLOCK + len(body)
        body += content
        properties = _vector(builder, [] if role is None else [_property(builder, "model_type", role)])
        builder.StartObject(4)
        builder.PrependUOffsetTRelativeSlot(0, properties, 0)
        builder.PrependUint64Slot(1, begin, 0)
        builder.PrependUint64Slot(2, begin + len(content), 0)
        builder.PrependUint8Slot(3, kind, 0)
        tables.append(builder.EndObject())
    builder.Finish(_holder(builder, 1, _holder(builder, 0, _vector(builder, tables))))
    header = bytes(builder.Output())
    path.unlink(missing_ok=True)  # A model may still map the old file.
    path.write_bytes(
        (struct.pack("<8s4IQ", b"LITERTLM", 1, 7, 0, 0, 32 + len(header)) + header).ljust(_BLOCK, b"\0") + body
    )
    return path


def _property(builder, key, text):
    key, value = builder.CreateString(key), _holder(builder, 0, builder.CreateString(text))
    builder.StartObject(3)
    builder.PrependUOffsetTRelativeSlot(0, key, 0)
    builder.PrependUint8Slot(1, 9, 0)
    builder.PrependUOffsetTRelativeSlot(2, value, 0)
    return builder.EndObject()


def _holder(builder, slot, reference):
    builder.StartObject(slot + 1)
    builder.PrependUOffsetTRelativeSlot(slot, reference, 0)
    return builder.EndObject()


def _vector(builder, references):
    builder.StartVector(4, len(references), 4)
    for reference in reversed(references):
        builder.PrependUOffsetTRelative(reference)
    return builder.EndVector()

import mmap
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import delegate
from delegate.language.bundle import is_bundle, read_bundle
from tests.support import bundles
from tests.support.bundles import METADATA, MODEL, SENTENCEPIECE, TOKENIZER_JSON, WEIGHTS, tiny_bundle, write_bundle


def test_sections_are_views_of_the_mapped_file(tmp_path):
    bundle = read_bundle(tiny_bundle(tmp_path, separate_embedder=True))
    assert [bundle.decoder, bundle.embedder] == [content for _, content, _ in bundles.models(separate_embedder=True)]
    assert (bundle.metadata, bundle.tokenizer_json) == (bundles.metadata(), bundles.tokenizer_json())
    assert isinstance(bundle.decoder.obj, mmap.mmap)


def test_a_model_with_no_role_is_the_decoder_and_what_we_do_not_need_is_skipped(tmp_path):
    sections = [(99, b"new", None), (MODEL, b"decoder", None), (MODEL, b"drafter", "tf_lite_mtp_drafter")]
    assert read_bundle(write_bundle(tmp_path / "a", sections)).decoder == b"decoder"


@pytest.mark.parametrize(
    ("section", "named"),
    [
        ((MODEL, b"x", "tf_lite_vision_encoder"), "vision encoder"),
        ((MODEL, b"x", "TF_LITE_AUDIO_ADAPTER"), "audio adapter"),
        ((MODEL, b"x", "tf_lite_per_layer_embedder"), "per layer embedder"),
        ((WEIGHTS, b"x", None), "weights that are stored apart"),
    ],
)
def test_other_kinds_of_model_are_refused_by_name(tmp_path, section, named):
    with pytest.raises(delegate.UnsupportedError, match=f"a.litertlm: .*{named}"):
        delegate.LanguageModel(write_bundle(tmp_path / "a.litertlm", [*bundles.models(), section]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "it is empty"),
        (lambda content: b"version https://git-lfs", "Git LFS pointer"),
        (lambda content: bytes(8) + content[8:], "does not begin with LITERTLM"),
        (lambda content: content[:20], "truncated"),
        (lambda content: content[:60], "truncated"),
        (lambda content: content[:-1], "truncated"),
        (lambda content: content[:8] + struct.pack("<I", 2) + content[12:], "format version 2.7"),
        (lambda content: content[:32] + b"\xff" * 4 + content[36:], "header is truncated or corrupt"),
    ],
)
def test_a_damaged_file_is_named_with_its_damage(tmp_path, damage, message):
    (path := tmp_path / "bad.litertlm").write_bytes(damage(tiny_bundle(tmp_path).read_bytes()))
    assert is_bundle(path)
    with pytest.raises(delegate.ModelError, match=f"bad.litertlm: .*{message}"):
        delegate.LanguageModel(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({MODEL: None}, "holds no language model"),
        ({MODEL: b"no model at all"}, "not a TFLite model"),
        ({TOKENIZER_JSON: None}, "has no tokenizer"),
        ({TOKENIZER_JSON: bytes(40)}, "tokenizer is damaged"),
        ({TOKENIZER_JSON: bundles.tokenizer_json()[:-200]}, "tokenizer is damaged"),
        ({TOKENIZER_JSON: None, SENTENCEPIECE: b"\xff" * 9}, "tokenizer is damaged"),
        ({METADATA: b"\xff" * 9}, "metadata is damaged"),
        ({METADATA: bundles.metadata(sampler={"kind": "TOP_P", "top_p": 7})}, "metadata is damaged: top_p"),
    ],
)
def test_a_damaged_section_is_named(tmp_path, changes, message):
    contents = {MODEL: bundles.models()[0][1], TOKENIZER_JSON: bundles.tokenizer_json()} | changes
    path = write_bundle(tmp_path / "bad.litertlm", [(kind, each, None) for kind, each in contents.items() if each])
    with pytest.raises(delegate.ModelError, match=f"^[^:]*bad.litertlm: [^:]*{message}"):
        delegate.LanguageModel(path)


def test_a_missing_file_and_a_bare_model_say_what_they_are(tmp_path):
    with pytest.raises(delegate.ModelError, match=r"could not open .*No such file"):
        delegate.LanguageModel(tmp_path / "a.tflite")
    (tmp_path / "a.tflite").write_bytes(bundles.models()[0][1])
    with pytest.raises(delegate.ModelError, match=r"\.tflite model, which has no tokenizer"):
        delegate.LanguageModel(tmp_path / "a.tflite")


@settings(max_examples=200, deadline=None)
@given(place=st.integers(0, 200), byte=st.integers(0, 255))
def test_any_damage_to_the_header_is_refused_or_harmless(tmp_path_factory, place, byte):
    path = write_bundle(tmp_path_factory.getbasetemp() / "header", [(MODEL, b"decoder", "tf_lite_prefill_decode")])
    with path.open("r+b") as file:
        file.seek(place)
        file.write(bytes([byte]))
    try:
        assert bytes(read_bundle(path).decoder) in path.read_bytes()
    except (delegate.ModelError, delegate.UnsupportedError) as error:
        assert str(error).startswith(str(path))

"""Tokenizers, templates, metadata and streaming."""

import io

import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st

from delegate import ModelError
from delegate.language.bundle import Bundle
from delegate.language.metadata import Metadata
from delegate.language.sampling import Sampling
from delegate.language.streaming import decode_pieces, until_stop
from delegate.language.template import ChatTemplate
from delegate.language.tokenizer import read_tokenizer
from tests.support.bundles import END, START, metadata, tokenizer_json

BYTES = read_tokenizer(Bundle("", b"", tokenizer_json=tokenizer_json()))
CONVERSATION = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "{{ 1 + 1 }}"}]


@pytest.fixture(scope="module")
def pieces():
    sentences, model = ["the cat sat on the mat", "a dog ran to the cat"], io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences), model_writer=model, vocab_size=290, model_type="bpe", byte_fallback=True,
        minloglevel=2,
    )  # fmt: skip
    return read_tokenizer(Bundle("", b"", sentencepiece=model.getvalue()))


def test_special_tokens_are_read_and_written(pieces):
    assert BYTES.encode("<s>hi</s>") == [START, *b"hi", END]
    assert BYTES.decode([START, *b"hi", 9999, END]) == "<s>hi</s>"
    assert pieces.encode("<s>the <b> cat</s>") == [1, *pieces.encode("the <b> cat"), 2]
    assert pieces.decode([1, *pieces.encode("the cat"), 9999, 2]) == "<s>the cat</s>"


def test_the_truncation_and_padding_of_training_are_ignored():
    truncation = {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0}
    padding = {"strategy": {"Fixed": 9}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "a"}
    tokenizer = read_tokenizer(Bundle("", b"", tokenizer_json=tokenizer_json(truncation=truncation, padding=padding)))
    assert tokenizer.encode("hello") == list(b"hello")


def test_pieces_are_whole_characters_and_keep_their_spaces(pieces):
    assert list(decode_pieces(BYTES, "aé🙂".encode())) == ["a", "é", "🙂"]
    assert list(decode_pieces(BYTES, "a🙂".encode()[:-1])) == ["a", "\ufffd"]
    assert "".join(decode_pieces(pieces, pieces.encode("the cat 🙂 sat é"))) == "the cat 🙂 sat é"
    assert "".join(decode_pieces(pieces, pieces.encode("cat"), context=pieces.encode("the"))) == " cat"


@given(st.lists(st.text("abc", max_size=3)))
def test_text_ends_before_a_stop_however_it_is_cut(parts):
    assert "".join(until_stop(parts, ["aab"])) == "".join(parts).split("aab")[0]


def test_text_is_held_only_while_it_may_be_a_stop():
    assert list(until_stop(["x<", "y", "<e", "nd>", "z"], ["<end>"])) == ["x", "<y"]


def test_stops_of_each_form_are_read_and_keep_the_punctuation_before_them():
    stops = [{"text": ".</s>\n"}, {"text": "</s>\n"}, {"text": "</s>"}, {"token_ids": {"ids": [*b"no"]}}, {}]
    stored = Metadata(metadata(stops=stops), BYTES)
    assert (stored.stop_tokens, sorted(stored.stop_texts)) == ([END], ["</s>", "</s>\n", "no"])


def test_the_file_s_sampling_is_read():
    assert Metadata(metadata(sampler={"kind": "TOP_K", "top_k": 5}), BYTES).sampling == Sampling(1, 5)
    assert Metadata(metadata(sampler={"kind": "GREEDY", "temperature": 2}), BYTES).sampling == Sampling()


def test_a_conversation_is_laid_out_by_the_template_or_else_by_affixes():
    assert Metadata(metadata(), BYTES).template.render(CONVERSATION) == "<s>s:Be brief</s>u:{{ 1 + 1 }}</s>a:"
    affixes = {"user": {"prefix": "[", "suffix": "]"}, "assistant": {"prefix": "(", "suffix": ")"}}
    stored = Metadata(metadata(chat_template="", affixes=affixes), BYTES)
    assert stored.template.render(CONVERSATION) == "Be brief[{{ 1 + 1 }}]("
    assert Metadata(None, BYTES).template.render(CONVERSATION[:1]) == "Be brief"


def test_a_template_has_what_transformers_gives_it():
    source = "  {% for x in ['<é>', 2] %}\n{{ x | tojson }}{% break %}{% endfor %}{{ strftime_now('%%') }}"
    assert ChatTemplate(source).render([]) == '"<é>"%'
    with pytest.raises(ValueError, match="refuses the conversation: no system role"):
        ChatTemplate("{{ raise_exception('no system role') }}").render(CONVERSATION)


@pytest.mark.parametrize(
    "source",
    [
        "{{ ''.__class__.__mro__ }}",
        "{{ strftime_now.__globals__['time'] }}",
        "{{ messages.clear() }}",
        "{% include 'setup.cfg' %}",
        "{{ range(10**9) | list }}",
        "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
        "{% if %}",
    ],
)
def test_a_template_stays_in_its_sandbox(source):
    with pytest.raises(ModelError, match="chat template"):
        ChatTemplate(source).render(CONVERSATION)

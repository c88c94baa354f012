import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import delegate
from delegate.language.step import Step
from tests.support.bundles import END, START, tiny_bundle
from tests.support.decoders import greedy_letters

PROMPT = [START, *b"u:hello there", END, *b"a:"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return delegate.LanguageModel(tiny_bundle(tmp_path_factory.mktemp("model")))


def text(model, prompt="hello there", **keywords):
    return "".join(model.generate(prompt, **{"max_tokens": 20} | keywords))


def test_greedy_text_is_that_of_litert_and_streams(model):
    expected = greedy_letters(PROMPT, 20)
    assert model.tokenize("hello there") == PROMPT
    assert list(model.generate("hello there", max_tokens=20)) == list(expected)
    assert len(set(expected)) > 3


def test_a_raw_prompt_gets_the_start_token_and_no_template(model):
    assert text(model, "abc", raw=True) == text(model, "<s>abc", raw=True) == greedy_letters([START, *b"abc"], 20)


def test_a_later_turn_runs_only_its_own_tokens(model, monkeypatch):
    turns = [{"role": "user", "content": "hello there"}]
    turns += [{"role": "assistant", "content": text(model, turns)}, {"role": "user", "content": "go on"}]
    starts, run = [], Step.run
    monkeypatch.setattr(Step, "run", lambda step, tokens, start: (starts.append(start), run(step, tokens, start)))
    assert text(model, turns) == greedy_letters(model.tokenize(turns), 20)
    assert min(starts) == len(PROMPT) + 19


def test_replies_may_interleave_and_run_on_threads(model):
    prompts = ["hello there", "another"]
    alone = [text(model, prompt) for prompt in prompts]
    pairs = zip(*(model.generate(prompt, max_tokens=20) for prompt in prompts), strict=True)
    assert list(map("".join, zip(*pairs, strict=True))) == alone
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda prompt: text(model, prompt), prompts)) == alone


def test_a_seed_repeats_a_sample(model):
    first, again, other = (text(model, temperature=1.5, top_k=20, top_p=0.99, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    assert text(model, temperature=1.5, top_k=1) == text(model)


@pytest.mark.parametrize("length", [1, 2])
def test_a_stop_ends_the_reply_and_is_left_out(tmp_path, length):
    whole = greedy_letters(PROMPT, 20)
    place = max(map(whole.index, set(whole[:-1])))
    stop = whole[place : place + length]
    model = delegate.LanguageModel(tiny_bundle(tmp_path, {"stops": [{"text": "</s>"}, {"text": stop}]}))
    assert text(model) == whole[:place] != ""


def test_a_full_cache_ends_the_reply_with_a_warning(model, caplog):
    assert text(model, max_tokens=None) == greedy_letters(PROMPT, model.cache_length + 1 - len(PROMPT))
    assert "cache of 96 tokens is full" in caplog.text


@pytest.mark.parametrize(
    ("prompt", "keywords", "message"),
    [
        ("x" * 91, {}, "97 tokens do not fit in the model's cache of 96"),
        ("x", {"max_tokens": -1}, "max_tokens"),
        ("x", {"temperature": -1}, "temperature"),
        (["x"], {}, "a message is a dict"),
        ([{"role": "user", "content": "x"}], {"raw": True}, "a raw prompt is a string"),
        ("\udcff", {}, "surrogates"),
    ],
)
def test_a_bad_request_is_refused_before_any_text_is_asked_for(model, prompt, keywords, message):
    with pytest.raises(ValueError, match=message):
        model.generate(prompt, **keywords)


def test_without_the_extra_a_model_can_be_timed_and_generating_says_what_to_install(tmp_path):
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['tokenizers', 'sentencepiece', 'jinja2', 'google.protobuf']))\n"
        "from delegate.cli import main\n"
        "print(main(['benchmark', sys.argv[1]]), main(['generate', sys.argv[1], 'hi']))"
    )
    result = subprocess.run([sys.executable, "-c", script, tiny_bundle(tmp_path)], capture_output=True, text=True)
    assert result.stdout.endswith("0 1\n") and "tflite-opencl-delegate[llm]" in result.stderr


def test_the_manual_s_example_runs(tmp_path):
    page = (Path(__file__).resolve().parents[2] / "docs" / "language-models.md").read_text()
    (example,), names = re.findall(r"```python\n(.*?)```", page, re.DOTALL), {}
    exec(example.replace('"smollm2/model.litertlm"', repr(str(tiny_bundle(tmp_path)))), names)
    assert [len(turn["content"]) for turn in names["conversation"] if turn["role"] == "assistant"] == [10, 10]

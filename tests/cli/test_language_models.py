import io
import json
import subprocess
import sys

import numpy as np
import pytest

from delegate.cli import generate
from delegate.cli.terminal import stream
from delegate.delegation.caching import fingerprints
from delegate.language.backend import CompiledBackend
from delegate.language.step import Step
from tests.support.bundles import END, START, models, tiny_bundle
from tests.support.decoders import greedy_letters


@pytest.fixture
def tiny(tmp_path):
    return tiny_bundle(tmp_path)


def reply(*turns):
    return greedy_letters([START, *(token for turn in turns for token in (*turn.encode(), END)), *b"a:"], 6)


def type_in(monkeypatch, *lines):
    monkeypatch.setattr("sys.stdin", terminal := io.StringIO("".join(f"{line}\n" for line in lines)))
    terminal.isatty = lambda: True


def test_a_prompt_is_answered(command, tiny):
    assert command("generate", tiny, "hi", "--max-tokens", 6, "--temperature", 0) == (0, reply("u:hi") + "\n", "")
    assert command("generate", tiny, "hi", "--max-tokens", 6, "--system", "x").out == reply("s:x", "u:hi") + "\n"
    assert command("generate", tiny, "hi", "--max-tokens", 6, "--raw").out == greedy_letters([START, *b"hi"], 6) + "\n"


@pytest.mark.parametrize("saved", ["a\nb", "a\nb\n", "\ufeffa\r\nb\r\n"])
def test_a_prompt_comes_from_a_pipe(command, tiny, monkeypatch, saved):
    monkeypatch.setattr("sys.stdin", io.StringIO(saved))
    assert command("generate", tiny, "--max-tokens", 6).out == reply("u:a\nb") + "\n"


def test_a_seed_repeats_a_sample(command, tiny):
    flags = ["--max-tokens", 20, "--temperature", 2, "--top-k", 20, "--top-p", 0.99, "--seed"]
    first, again, other = (command("generate", tiny, "hi", *flags, seed).out for seed in (1, 1, 2))
    assert first == again != other


def test_a_chat_keeps_its_turns_and_survives_one_that_is_too_long(command, tiny, monkeypatch):
    type_in(monkeypatch, "hi", "", "x" * 99, "more")
    result, first = command("generate", tiny, "--max-tokens", 6), reply("u:hi")
    assert result.out == f"> {first}\n> > > {reply('u:hi', f'a:{first}', 'u:more')}\n> \n"
    assert "do not fit in the model's cache of 96" in result.err


def test_an_interrupted_reply_stays_in_the_chat(command, tiny, monkeypatch):
    def interrupting(text):
        monkeypatch.setattr(generate, "stream", stream)
        stream(text)
        raise KeyboardInterrupt

    monkeypatch.setattr(generate, "stream", interrupting)
    type_in(monkeypatch, "hi", "more")
    first = reply("u:hi")[0]
    assert (
        command("generate", tiny, "--max-tokens", 6).out
        == f"> {first}\n> {reply('u:hi', f'a:{first}', 'u:more')}\n> \n"
    )


def test_generated_text_cannot_command_the_terminal(capsys):
    stream("a\x1b[2J\r\x9b\n\t[bold]👩\u200d💻")
    assert capsys.readouterr().out == "a\\x1b[2J\\r\\x9b\n\t[bold]👩\u200d💻"


@pytest.mark.parametrize("name", ["generate", "benchmark", "explain", "verify"])
def test_each_command_names_the_damage_to_a_file(failure, tiny, name, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("hi"))
    tiny.write_bytes(tiny.read_bytes()[:-9])
    assert "tiny.litertlm: it is truncated" in failure(name, tiny)


def test_benchmark_counts_each_token_that_it_times(command, tiny, monkeypatch):
    """The clock here counts steps."""
    starts, run = [], Step.run
    monkeypatch.setattr(Step, "run", lambda step, tokens, start: (starts.append(start), run(step, tokens, start)))
    monkeypatch.setattr("delegate.tools.language.timing.time", type("Clock", (), {"perf_counter": starts.__len__}))
    record = json.loads(command("benchmark", tiny, "--prefill-tokens", 20, "--decode-tokens", 5, "--json").out)
    assert starts == [0, 0, 0, 8, 16, 20, 21, 22, 23, 24]
    assert (record["prefill_tokens_per_second"], record["decode_tokens_per_second"]) == (20 / 3, 1)
    assert (record["init_seconds"], record["time_to_first_token_seconds"]) == (2, 4)
    assert record["report"]["delegated_nodes"] == record["report"]["nodes"]


def test_benchmark_takes_a_bare_decoder_or_one_signature(command, tiny, tmp_path):
    (tmp_path / "bare.tflite").write_bytes(models()[0][1])
    assert "tokens/s, over 48" in command("benchmark", "bare.tflite", "--decode-tokens", 3).out
    brief = ["--num-runs", 1, "--min-secs", 0, "--warmup-min-secs", 0]
    assert "Inference timings" in command("benchmark", tiny, "--signature", "decode", *brief).out


def test_benchmark_refuses_what_it_cannot_time(failure, tiny):
    assert "97 tokens do not fit" in failure("benchmark", tiny, "--prefill-tokens", 90, "--decode-tokens", 7)
    assert "--compare" in failure("benchmark", tiny, "--compare", status=2)
    assert "not a language model" in failure("benchmark", "mobilenet_v3_small", "--decode-tokens", 7)
    assert "not delegated" in failure("benchmark", tiny, "--require-full-delegation", "--last-delegate-node-index", 9)


def test_explain_shows_decoding_or_the_signature_that_is_named(command, tiny):
    for flags, subgraph in ([], 1), (["--signature", "prefill_8"], 0):
        report = json.loads(command("explain", tiny, "--json", *flags).out)
        assert subgraph in {part["subgraph"] for part in report["partitions"] if part["delegated"]}


@pytest.mark.parametrize("changes", [{}, {"weights": "int8", "separate_embedder": True}, {"weights": "int4"}], ids=str)
def test_verify_compares_logits(command, tmp_path, changes):
    result = command("verify", tiny_bundle(tmp_path, **changes))
    assert "logits after 12 tokens" in result.out and "The answer agrees" in result.out


def test_verify_takes_one_signature(command, tiny):
    assert "kv_cache_k_0" in command("verify", tiny, "--signature", "decode", "--runs", 1).out


@pytest.mark.parametrize("weights", ["float32", "int8"])
def test_verify_notices_a_cache_that_is_not_shared(failure, tmp_path, monkeypatch, weights):
    bind = CompiledBackend.bind
    monkeypatch.setattr(CompiledBackend, "bind", lambda self, key: (self._state.clear(), bind(self, key))[1])
    assert "the answer differs" in failure("verify", tiny_bundle(tmp_path, weights=weights))


def test_after_compile_generation_needs_no_compiler(command, tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "GENERATOR", f"{fingerprints.SOURCE_DIGEST} {np.__version__}")
    tiny, cache = tiny_bundle(tmp_path, separate_embedder=True), ["--cache-dir", "filled", "--num-threads", 2]
    command("compile", tiny, *cache, "--cpu", "native", "--cpu", "cortex-a76")
    script = "import sys; sys.modules['ziglang'] = None; from delegate.cli import main; sys.exit(main())"
    asked = ["hi", "--max-tokens", 6, "--device", "native"]
    result = subprocess.run(
        [sys.executable, "-c", script, *map(str, ["generate", tiny, *asked, *cache])], capture_output=True, text=True
    )
    assert (result.stdout, result.stderr) == (reply("u:hi") + "\n", "")

"""`delegate generate`."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Annotated

import typer

from delegate.cli import flags
from delegate.cli.terminal import complain, say, stream
from delegate.delegation.options import Options
from delegate.errors import ModelError
from delegate.language.model import LanguageModel
from delegate.language.sampling import Sampling
from delegate.language.template import Message


@flags.with_options()
def generate(
    options: Options,
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A .litertlm file.")],
    prompt: Annotated[str | None, typer.Argument(metavar="PROMPT", help="By default, standard input.")] = None,
    max_tokens: Annotated[int | None, typer.Option(min=0, help="The most tokens in a reply.")] = None,
    temperature: Annotated[float | None, typer.Option(help="0 is greedy. By default, the file's.")] = None,
    top_k: Annotated[int | None, typer.Option(help="Sample among this many tokens; 0 for all.")] = None,
    top_p: Annotated[float | None, typer.Option(help="Sample among those that make up this share.")] = None,
    seed: Annotated[int | None, typer.Option(help="Makes sampling repeatable.")] = None,
    system: Annotated[str | None, typer.Option(help="A system message to begin with.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Continue the prompt's text, with no chat template.")] = False,
    num_threads: flags.Threads = None,
) -> None:
    """Answer a prompt with a language model.

    With no prompt on a terminal, it chats until Ctrl-D. Ctrl-C stops a reply.
    """
    is_chat = prompt is None and sys.stdin.isatty()
    if raw and (is_chat or system is not None):
        raise typer.BadParameter("it takes a prompt, and no system message.", param_hint="--raw")
    Sampling().overridden(temperature, top_k, top_p)  # A chat should refuse a bad value before its first turn.
    reply_to = functools.partial(
        LanguageModel(model, num_threads, **vars(options)).generate,
        max_tokens=max_tokens,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        seed=seed,
        raw=raw,
    )
    opening: list[Message] = [] if system is None else [{"role": "system", "content": system}]
    if is_chat:
        _chat(reply_to, opening)
        return
    if prompt is None:
        prompt = sys.stdin.read().removeprefix("\ufeff").replace("\r\n", "\n").removesuffix("\n")
    _show(reply_to(prompt if raw else [*opening, {"role": "user", "content": prompt}]), [])


def _chat(reply_to: Callable[[list[Message]], Iterator[str]], conversation: list[Message]) -> None:
    for line in _typed_lines():
        asked = [*conversation, {"role": "user", "content": line}]
        try:
            reply = reply_to(asked)
        except ModelError:
            raise
        except ValueError as error:  # A message that is too long does not end the conversation.
            complain("error", str(error))
            continue
        shown: list[str] = []
        with contextlib.suppress(KeyboardInterrupt):
            _show(reply, shown)
        conversation = [*asked, {"role": "assistant", "content": "".join(shown)}]


def _typed_lines() -> Iterator[str]:
    with contextlib.suppress(ImportError):
        importlib.import_module("readline")  # Gives `input` line editing and a history, where Python has it.
    with contextlib.suppress(EOFError):
        while True:
            if (line := input("> ")).strip():
                yield line
    say()


def _show(pieces: Iterator[str], shown: list[str]) -> None:
    """Appends to `shown`, which so holds the part of a reply that came before an interruption."""
    try:
        for piece in pieces:
            shown.append(piece)
            stream(piece)
    finally:
        stream("\n")

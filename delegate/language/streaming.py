"""Turning a stream of tokens into pieces of text that never need taking back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from delegate.language.tokenizer import Tokenizer

_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"


def decode_pieces(tokenizer: Tokenizer, tokens: Iterable[int], context: Sequence[int] = ()) -> Iterator[str]:
    """A token may be part of a character, and its leading space may depend on the token before it.

    So tokens wait until they make whole characters, and are decoded after those of the last piece, or `context`.
    """
    waiting: list[int] = []

    def piece() -> str:
        return tokenizer.decode([*context, *waiting])[len(tokenizer.decode(context)) :]

    for token in tokens:
        waiting.append(token)
        if (text := piece()) and not text.endswith(_INCOMPLETE):
            yield text
            context, waiting = waiting, []
    if text := piece():
        yield text


def until_stop(pieces: Iterable[str], stops: Sequence[str]) -> Iterator[str]:
    """The text before the first of `stops`. What may be the beginning of one is held back until that is known."""
    beginnings = {stop[:length] for stop in stops for length in range(1, len(stop))}
    held = ""
    for piece in pieces:
        held += piece
        if found := [place for stop in stops if (place := held.find(stop)) >= 0]:
            held = held[: min(found)]
            break
        sure = next((place for place in range(len(held)) if held[place:] in beginnings), len(held))
        if sure:
            yield held[:sure]
            held = held[sure:]
    if held:
        yield held

"""What a .litertlm file says about prompting its model and about ending a reply."""

from __future__ import annotations

import functools
from typing import Any

from delegate.errors import ModelError
from delegate.language.libraries import import_library
from delegate.language.sampling import Sampling
from delegate.language.template import ChatTemplate
from delegate.language.tokenizer import Tokenizer


class Metadata:
    def __init__(self, section: memoryview | None, tokenizer: Tokenizer) -> None:
        errors = import_library("google.protobuf.message")
        schema = import_library("delegate.flatbuffer.generated.litertlm_metadata_pb2")
        self._tokenizer = tokenizer
        try:
            self._stored = schema.Metadata.FromString(bytes(section or b""))
            self.sampling = _sampling(self._stored.sampler)
        except (errors.DecodeError, ValueError) as error:
            raise ModelError(f"its metadata is damaged: {error}") from error
        self.start_tokens = self._tokens(self._stored.start)
        self.suppressed_tokens: list[int] = list(self._stored.suppressed.ids)
        stops = [(self._tokens(stop), stop.text) for stop in self._stored.stops]
        self.stop_tokens = [tokens[0] for tokens, _ in stops if len(tokens) == 1]
        texts = {text or tokenizer.decode(tokens) for tokens, text in stops if tokens} - {""}
        # The exporter also lists each stop with punctuation before it. That punctuation belongs to the reply.
        self.stop_texts = [text for text in texts if not text.endswith(tuple(texts - {text}))]

    @functools.cached_property
    def template(self) -> ChatTemplate:
        """Read on first use, so that a model with a faulty one can still continue plain text."""
        if source := self._stored.chat_template:
            first, last = (self._tokenizer.decode(tokens) for tokens in (self.start_tokens, self.stop_tokens[:1]))
            return ChatTemplate(source, bos_token=first, eos_token=last)
        roles = {role: getattr(self._stored.affixes, role) for role in ("system", "user", "assistant")}
        return ChatTemplate.from_affixes({role: (each.prefix, each.suffix) for role, each in roles.items()})

    def _tokens(self, stored: Any) -> list[int]:
        return self._tokenizer.encode(stored.text) if stored.text else list(stored.token_ids.ids)


def _sampling(stored: Any) -> Sampling:
    if stored.kind in (stored.UNSPECIFIED, stored.GREEDY) or stored.top_k == 1:
        return Sampling()
    return Sampling(stored.temperature or 1.0, stored.top_k, stored.top_p or 1.0)

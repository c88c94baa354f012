"""Chat templates, which lay a conversation out as the model saw it in training."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

from delegate.errors import ModelError
from delegate.language.libraries import import_library

Message: TypeAlias = Mapping[str, str]
"""Has a `role`, which is "system", "user" or "assistant", and its `content`."""

_FROM_AFFIXES = (
    "{% for message in messages %}{{ message.content.join(affixes.get(message.role, ('', ''))) }}{% endfor %}"
    "{{ affixes.assistant[0] }}"
)


class _RefusalError(Exception):
    """The template's own objection to a conversation."""


class ChatTemplate:
    """A template is a program from the model's file, so it runs in Jinja's sandbox, with Transformers' settings."""

    def __init__(self, source: str, **variables: object) -> None:
        environment = import_library("jinja2.sandbox").ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals |= {"raise_exception": _refuse, "strftime_now": _format_now, **variables}
        try:
            self._template = environment.from_string(source)
        except Exception as error:
            raise ModelError(f"the model's chat template cannot be read: {error}") from error

    @classmethod
    def from_affixes(cls, affixes: Mapping[str, tuple[str, str]]) -> ChatTemplate:
        """For a file that has only a prefix and a suffix for each role."""
        return cls(_FROM_AFFIXES, affixes=affixes)

    def render(self, messages: Sequence[Message]) -> str:
        """The conversation, up to where the assistant's reply begins."""
        for message in messages:
            if not isinstance(message, Mapping) or not all(
                isinstance(message.get(x), str) for x in ("role", "content")
            ):
                raise ValueError(f"a message is a dict with the strings 'role' and 'content', not {message!r}")
        try:
            return str(self._template.render(messages=[dict(x) for x in messages], add_generation_prompt=True))
        except _RefusalError as error:
            raise ValueError(f"the model's chat template refuses the conversation: {error}") from error
        except Exception as error:  # It can raise whatever Python's operators do.
            raise ModelError(f"the model's chat template fails: {error}") from error


def _refuse(reason: str) -> NoReturn:
    raise _RefusalError(reason)


def _format_now(pattern: str) -> str:
    return time.strftime(pattern)


def _to_json(value: object, ensure_ascii: bool = False, **layout: Any) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)

"""Compiling ahead what generation runs: the plans that update a cache in place, and those of a separate embedder."""

from __future__ import annotations

import contextlib

from delegate.delegation.delegate import Delegate
from delegate.devices.native.cross import ForeignCodeError
from delegate.language.backend import Call, CompiledBackend
from delegate.language.decoder import Decoder
from delegate.tools.loading import LoadedModel


def compile_for_generation(loaded: LoadedModel, delegate: Delegate, num_threads: int | None) -> None:
    """For the signature of `loaded`. Does nothing unless that comes from a .litertlm file."""
    if loaded.bundle is not None and (positions := loaded.inputs.get("input_pos")) is not None:
        decoder = Decoder(loaded.bundle, lambda content: _AnyProcessor(content, delegate, num_threads))
        decoder.warm_up({positions.size} & set(decoder.lengths))


class _AnyProcessor(CompiledBackend):
    """Code for another processor is compiled by the attempt to run it."""

    def bind(self, key: str) -> Call:
        call = super().bind(key)

        def attempt() -> None:
            with contextlib.suppress(ForeignCodeError):
                call.run()

        return call._replace(run=attempt)

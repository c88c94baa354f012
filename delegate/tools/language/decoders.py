"""A language model's decoder, on the delegate or on a reference. Neither needs a tokenizer."""

from __future__ import annotations

import os
import random
from pathlib import Path

from delegate import zoo
from delegate.delegation.delegate import Delegate
from delegate.delegation.options import Options
from delegate.delegation.report import Report
from delegate.flatbuffer import read_model, write_model
from delegate.flatbuffer.reader import map_file
from delegate.language.backend import Call, CompiledBackend, signature_ports, zeroed_arrays
from delegate.language.bundle import Bundle, is_bundle, read_bundle
from delegate.language.decoder import Decoder
from delegate.language.repair import repair_boolean_masks
from delegate.tools.engines import Arrays, Engine, Peer
from delegate.tools.loading import LoadedModel


def is_language_model(model: str | os.PathLike[str]) -> bool:
    return model in zoo.DECODERS or (model not in zoo.NAMES and is_bundle(model))


def load_language_model(model: str | os.PathLike[str]) -> Bundle:
    """`model` is a .litertlm file, the name of a built-in decoder, or a .tflite file such as a .litertlm file holds."""
    if isinstance(model, str) and model in zoo.ALL_NAMES:
        return Bundle(model, memoryview(write_model(zoo.build(model))))
    if is_bundle(model):
        return read_bundle(model)
    with Path(model).open("rb") as file:
        return Bundle(Path(model).name, map_file(file))


def seeded_tokens(decoder: Decoder, count: int, seed: int = 0) -> list[int]:
    return random.Random(seed).choices(range(decoder.vocabulary), k=count)


class DelegatedDecoder(Decoder):
    """Runs as `LanguageModel` does."""

    def __init__(self, bundle: Bundle, options: Options, num_threads: int | None) -> None:
        delegate, self._backends = Delegate(**vars(options)), list[CompiledBackend]()

        def open_backend(content: memoryview) -> CompiledBackend:
            self._backends.append(CompiledBackend(content, delegate, num_threads))
            return self._backends[-1]

        super().__init__(bundle, open_backend)

    def report(self) -> Report:
        """Covers the decoder's signatures that have run."""
        return self._backends[0].compiled.report()


class ReferenceBackend:
    """Signature runners, which copy the state in and out."""

    def __init__(self, content: memoryview, peer: Peer) -> None:
        model = read_model(content)
        source = {"model_content": write_model(model) if repair_boolean_masks(model) else content}
        self.signatures = signature_ports(model)
        self._interpreter = Engine(LoadedModel("the decoder", model, source), peer).interpreter
        self._state: Arrays = {}

    def bind(self, key: str) -> Call:
        runner, names = self._interpreter.get_signature_runner(key), self.signatures[key].state
        inputs, outputs = zeroed_arrays(runner.get_input_details()), zeroed_arrays(runner.get_output_details(), names)
        self._state = {name: inputs.pop(name) for name in names} | self._state

        def run() -> None:
            results = runner(**inputs, **self._state)
            self._state = {name: results[name] for name in names}
            for name, array in outputs.items():
                array[...] = results[name]

        return Call(inputs, outputs, run)

"""Export a trained Hugging Face network for LiteRT, and as the same network for ONNX Runtime.

    python benchmarks/export.py FOLDER NETWORK [NETWORK ...]

Writes NETWORK_f32 and NETWORK_dynrange, each as .tflite and .onnx, and for a CNN also NETWORK_int8.tflite.
Needs litert-torch, transformers, onnxscript and onnxruntime. It does not need this package.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import NamedTuple

import litert_torch
import onnx
import torch
import transformers
from ai_edge_litert.interpreter import Interpreter
from ai_edge_quantizer import Quantizer, recipe
from onnxruntime.quantization import quantize_dynamic
from torch.nn.utils import parametrize


class Network(NamedTuple):
    repository: str
    shape: tuple[int, ...]
    takes_tokens: bool = False
    is_also_int8: bool = False


NETWORKS = {
    "distilbert": Network("distilbert/distilbert-base-uncased", (1, 128), takes_tokens=True),
    "e5_small_v2": Network("intfloat/e5-small-v2", (1, 256), takes_tokens=True),
    "resnet18": Network("microsoft/resnet-18", (1, 3, 224, 224), is_also_int8=True),
    "vit_base": Network("google/vit-base-patch16-224", (1, 3, 224, 224)),
    "wav2vec2_base": Network("facebook/wav2vec2-base-960h", (1, 32000)),
    "whisper_base_encoder": Network("openai/whisper-base", (1, 80, 3000)),
}


class Features(torch.nn.Module):
    """A network without its head or decoder, which returns one tensor."""

    def __init__(self, repository: str) -> None:
        super().__init__()
        whole = transformers.AutoModel.from_pretrained(repository)
        self.body = whole.get_encoder() if whole.config.is_encoder_decoder else whole

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.body(*inputs, return_dict=False)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("networks", nargs="+", choices=NETWORKS)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.networks:
        torch.manual_seed(0)
        network, stem = NETWORKS[name], arguments.folder / name
        module, inputs = Features(network.repository).eval(), _example(network)
        _export_tflite(module, inputs, stem, network.is_also_int8)
        _export_onnx(module, inputs, stem)


def _example(network: Network) -> tuple[torch.Tensor, ...]:
    if not network.takes_tokens:
        return (torch.randn(network.shape),)
    tokens = torch.randint(10_000, network.shape, dtype=torch.int32)
    return tokens, torch.ones_like(tokens)


def _export_tflite(module: Features, inputs: tuple[torch.Tensor, ...], stem: Path, is_also_int8: bool) -> None:
    source = f"{stem}_f32.tflite"
    litert_torch.convert(module, inputs).export(source)
    Quantizer(source, recipe.dynamic_wi8_afp32()).quantize().export_model(f"{stem}_dynrange.tflite", overwrite=True)
    if is_also_int8:
        # Ranges that were measured on noise serve for timing, though not for accuracy.
        ((key, signature),) = Interpreter(source).get_signature_list().items()
        sample = {name: tensor.numpy() for name, tensor in zip(signature["inputs"], inputs, strict=True)}
        quantizer = Quantizer(source, recipe.static_wi8_ai8())
        quantizer.quantize(quantizer.calibrate({key: [sample]})).export_model(f"{stem}_int8.tflite", overwrite=True)


def _export_onnx(module: Features, inputs: tuple[torch.Tensor, ...], stem: Path) -> None:
    source = f"{stem}_f32.onnx"
    # Weight normalization would be computed in the graph, and the quantizer takes only constant weights.
    for layer in list(filter(parametrize.is_parametrized, module.modules())):
        parametrize.remove_parametrizations(layer, "weight")
    torch.onnx.export(module, inputs, source, external_data=False, verbose=False)
    model = onnx.load(source)
    # The quantizer transposes some weights, and then trips over the shapes that the exporter recorded for them.
    del model.graph.value_info[:]
    quantize_dynamic(model, f"{stem}_dynrange.onnx")


if __name__ == "__main__":
    main()

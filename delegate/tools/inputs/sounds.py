"""From a sound file to a model's input, one window at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from delegate.flatbuffer.metadata import InputDescription
from delegate.graph import Array, Shape, Tensor, TensorType
from delegate.importing import import_extra
from delegate.tools.errors import SettingError
from delegate.tools.inputs.conversion import is_quantized, quantize

SOUND_SUFFIXES = (".wav", ".flac", ".ogg")
_STEREO = 2
_BLOCK = 1 << 16
"""Frames read at once. A recording may last for hours, so it is never all in memory."""


class Span(NamedTuple):
    """Seconds from the start of a recording."""

    start: float
    end: float


@dataclass(frozen=True)
class Window:
    values: Array
    span: Span
    treatment: str
    """What was done to the sound, in words."""


@dataclass(frozen=True)
class _Layout:
    """How an input holds a waveform."""

    shape: Shape
    """With -1 for the axis of time."""
    frames: int | None
    """The length of a window, or None if the input takes any."""
    channels: int
    is_planar: bool
    """Whether all of one channel comes before the next."""


def read_windows(
    path: Path, tensor: Tensor, stated: InputDescription, sample_rate: int | None, hop: float | None
) -> Iterator[Window]:
    """The sound at the model's rate, in windows that start `hop` seconds apart. The last is padded with silence."""
    layout = _layout(tensor, stated.channels)
    if (rate := sample_rate or stated.sample_rate) is None:
        raise SettingError("the model does not state the sample rate that it was trained on; give --sample-rate")
    step = _step(layout, rate, hop)
    soundfile = import_extra("soundfile", "audio", "reading sound")
    try:
        with path.open("rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
            stored, wanted = _describe(sound.samplerate, sound.channels), _describe(rate, layout.channels)
            treatment = stored if stored == wanted else f"{stored} to {wanted}"
            if layout.frames and step:
                treatment += f", in windows of {layout.frames / rate:g} s every {step / rate:g} s"
            for start, frames in _cut(_resampled(sound, rate, layout.channels), layout.frames, step):
                if not len(frames):
                    raise ValueError(f"{path} holds no sound")
                span = Span(start / rate, (start + len(frames)) / rate)
                yield Window(_as_input(frames, layout, tensor), span, treatment)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"could not read {path}: {error.error_string}") from error


def _layout(tensor: Tensor, stated_channels: int | None) -> _Layout:
    sizes = list(tensor.shape_signature or tensor.shape)
    if sizes[:1] == [-1] and any(size == -1 or size > _STEREO for size in sizes[1:]):
        sizes[0] = 1  # It is the batch.
    time = sizes.index(-1 if -1 in sizes else max(sizes)) if sizes else 0
    before, after = math.prod(sizes[:time]), math.prod(sizes[time + 1 :])
    takes_samples = tensor.type.dtype.kind == "f" or tensor.type is TensorType.INT16 or is_quantized(tensor)
    channels = stated_channels or before * after
    is_long = bool(sizes) and (sizes[time] == -1 or sizes[time] > _STEREO)
    if not (
        takes_samples and is_long and before * after in (1, channels) and 0 < channels <= (stated_channels or _STEREO)
    ):
        found = f"{tensor.type.name.lower()} {list(tensor.shape_signature or tensor.shape)}"
        advice = "give it features as a .npy file, or a window's length with --shape"
        raise SettingError(f"input {tensor.name!r} is {found}, which is no waveform; {advice}")
    frames = None if sizes[time] == -1 else math.prod(sizes) // channels
    return _Layout((*sizes[:time], -1, *sizes[time + 1 :]), frames, channels, before > 1)


def _step(layout: _Layout, rate: int, hop: float | None) -> int | None:
    """The frames from the start of one window to that of the next."""
    if hop is None:
        return layout.frames
    if layout.frames is None:
        raise SettingError("the model takes a whole recording at once; for --hop, give a window's length with --shape")
    if not 1 <= hop * rate < math.inf:
        raise SettingError(f"--hop must be finite and at least one sample long, but is {hop:g} s")
    return round(hop * rate)


def _describe(rate: int, channels: int) -> str:
    return f"{rate} Hz {({1: 'mono', _STEREO: 'stereo'}).get(channels, f'in {channels} channels')}"


def _resampled(sound: Any, rate: int, channels: int) -> Iterator[Array]:
    """Blocks of frames by channels. Unless the file has the channels that are wanted, each gets the mean of its own."""
    stream = import_extra("soxr", "audio", "reading sound").ResampleStream(sound.samplerate, rate, channels)
    is_last = False
    while not is_last:
        block = sound.read(_BLOCK, "float32", always_2d=True)
        is_last = len(block) < _BLOCK
        if sound.channels != channels:
            block = block.mean(axis=1, keepdims=True).repeat(channels, axis=1)
        yield block if sound.samplerate == rate else stream.resample_chunk(block, last=is_last)


def _cut(blocks: Iterator[Array], length: int | None, step: int | None) -> Iterator[tuple[int, Array]]:
    """Each window's first frame, and its frames. The last is short, and is left out if it would hold nothing new."""
    if length is None or step is None:
        yield 0, np.concatenate(list(blocks))
        return
    held, held_from, start = next(blocks), 0, 0
    while True:
        if start + length <= held_from + len(held):
            yield start, held[start - held_from :][:length]
            start += step
        elif (block := next(blocks, None)) is not None:
            passed = min(start - held_from, len(held))
            held, held_from = np.concatenate([held[passed:], block]), held_from + passed
        else:
            break
    if start == 0 or held_from + len(held) > max(start, start - step + length):
        yield start, held[start - held_from :]


def _as_input(frames: Array, layout: _Layout, tensor: Tensor) -> Array:
    frames = np.pad(frames, ((0, (layout.frames or len(frames)) - len(frames)), (0, 0)))
    values = np.ascontiguousarray(frames.T if layout.is_planar else frames).reshape(layout.shape)
    if tensor.type.dtype.kind == "f":
        return values.astype(tensor.type.dtype)
    return quantize(values if is_quantized(tensor) else values * 2**15, tensor)

"""The front end of TensorFlow's speech models. As in LiteRT, it computes in double."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from delegate.graph import Array, Shape, Tensor
from delegate.ops.core.base import FLOAT, require, require_rank
from delegate.ops.core.custom_op import CustomOp
from delegate.ops.core.moving import Moving, require_scalar
from delegate.ops.reduction.windowed import count_windows, window_view

_LEAST_ENERGY = 1e-12
_MOST_BANDS = 4096
"""Far more than a real filter bank has. Its matrices would not fit in memory without a limit."""


@dataclass(frozen=True)
class AudioSpectrogram(CustomOp):
    """From (samples, channels) to (channels, frames, frequencies), through a periodic Hann window."""

    name = "AudioSpectrogram"
    window_size: int = 0
    stride: int = 0
    magnitude_squared: bool = False

    @property
    def _fft_length(self) -> int:
        return 1 << (self.window_size - 1).bit_length()

    def shape(self, samples: Tensor) -> Shape:
        require_rank(samples, 2, "input")
        require(self.window_size >= 2, f"window_size must be 2 or more, but is {self.window_size}")
        (frames,) = count_windows(samples.shape[:1], [self.window_size], [self.stride], [1])
        return (samples.shape[1], frames, self._fft_length // 2 + 1)

    def evaluate(self, samples: Array) -> Array:
        frames = window_view(samples.T, [1, self.window_size], [1, self.stride], [1, 1])[:, :, 0]
        if frames.size == 0:
            return np.zeros((*frames.shape[:2], self._fft_length // 2 + 1))
        magnitudes = np.abs(np.fft.rfft(frames * np.hanning(self.window_size + 1)[:-1], self._fft_length))
        return np.square(magnitudes) if self.magnitude_squared else magnitudes


@dataclass(frozen=True)
class Mfcc(CustomOp, Moving):
    """Mel-frequency cepstral coefficients, from a spectrogram of squared magnitudes and its sample rate."""

    name = "Mfcc"
    types = FLOAT
    index_inputs = (1,)
    upper_frequency_limit: int = 0
    lower_frequency_limit: int = 0
    filterbank_channel_count: int = 0
    dct_coefficient_count: int = 0

    def shape(self, spectrogram: Tensor, rate: Tensor) -> Shape:
        require_rank(spectrogram, 3, "spectrogram")
        require_scalar(rate, "sample rate")
        require(spectrogram.shape[2] >= 2, "the spectrogram needs two frequencies or more")
        require(0 <= self.lower_frequency_limit < self.upper_frequency_limit, "its range of frequencies is empty")
        count, bands = self.dct_coefficient_count, self.filterbank_channel_count
        require(0 < count <= bands <= _MOST_BANDS, f"it cannot make {count} coefficients from {bands} bands")
        return (*spectrogram.shape[:2], count)

    def evaluate(self, spectrogram: Array, rate: Array) -> Array:
        used, filters, cosines = _transforms(self, spectrogram.shape[2], rate.item())
        energies = np.sqrt(spectrogram[..., used], dtype=np.float64) @ filters
        return np.asarray(np.log(np.maximum(energies, _LEAST_ENERGY)) @ cosines)


@functools.lru_cache(8)
def _transforms(op: Mfcc, frequencies: int, rate: int) -> tuple[slice, Array, Array]:
    """The frequencies that count, the triangular filters over them, and the cosine transform of the filters' bands."""
    low, high, bands = op.lower_frequency_limit, op.upper_frequency_limit, op.filterbank_channel_count
    hertz = 0.5 * rate / (frequencies - 1)
    require(high < hertz * frequencies, f"a sample rate of {rate} does not reach up to {high} Hz")
    used = slice(int(1.5 + low / hertz), int(high / hertz) + 1)
    mels = np.log1p(np.arange(frequencies)[used, None] * hertz / 700)
    edges, spacing = np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2, retstep=True)
    angles = np.outer(np.arange(bands) + 0.5, np.arange(op.dct_coefficient_count)) * np.pi / bands
    return used, np.maximum(1 - np.abs(mels - edges[1:-1]) / spacing, 0), np.sqrt(2 / bands) * np.cos(angles)

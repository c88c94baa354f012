"""`delegate run` on sound files."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from delegate.graph import TensorType
from delegate.tools.inputs import sounds
from tests.support.shared import shared_file
from tests.support.small_models import identity, running_sum, saved

RAMP = np.arange(1, 11, dtype=np.float32) / 16


@pytest.fixture
def windows(command):
    """The times and the outputs of each window of a sound at 4 Hz."""

    def run(model, samples, *flags):
        soundfile.write("x.wav", samples, 4, "FLOAT")
        out = command("run", saved(model), "x.wav", "--sample-rate", 4, "--json", "-o", "y.npy", *flags).out
        return [(each["start"], each["end"]) for each in map(json.loads, out.splitlines())], np.load("y.npy")

    return run


@pytest.mark.parametrize("block", [3, 10, 64])
@pytest.mark.parametrize(
    ("length", "hop", "starts"),
    [
        (10, 4, [0, 4, 8]),
        (8, 4, [0, 4]),
        (10, 2, [0, 2, 4, 6]),
        (9, 2, [0, 2, 4, 6]),
        (10, 9, [0, 9]),
        (9, 9, [0]),
        (2, 1, [0]),
    ],
)
def test_windows_cover_the_sound_and_the_last_is_padded(windows, monkeypatch, block, length, hop, starts):
    monkeypatch.setattr(sounds, "_BLOCK", block)
    times, values = windows(identity((4,)), RAMP[:length], "--hop", hop / 4)
    assert times == [(start / 4, min(start + 4, length) / 4) for start in starts]
    np.testing.assert_array_equal(values, [np.pad(RAMP[:length], (0, 4))[start : start + 4] for start in starts])


def test_an_open_length_takes_the_whole_sound_unless_a_shape_is_given(windows):
    model = identity((1, 1), shape_signature=(-1, -1))
    times, values = windows(model, RAMP)
    assert times == [(0, 2.5)] and values.tolist() == [[RAMP.tolist()]]
    assert windows(model, RAMP, "--shape", "1,5")[0] == [(0, 1.25), (1.25, 2.5)]


def test_channels_and_types_follow_the_input(windows):
    stereo = np.stack([RAMP[:4], 3 * RAMP[:4]], axis=1)
    np.testing.assert_array_equal(windows(identity((1, 4, 1)), stereo)[1].ravel(), 2 * RAMP[:4])
    np.testing.assert_array_equal(windows(identity((1, 4, 2)), stereo)[1][0, 0], stereo)
    np.testing.assert_array_equal(windows(identity((1, 2, 4)), stereo)[1][0, 0], stereo.T)
    assert windows(identity((1, 4), TensorType.INT16), [0.5, -1, 1, 0])[1].ravel().tolist() == [16384, -32768, 32767, 0]
    assert windows(identity((1, 4), TensorType.INT8, 0.25, 1), [0.5, -1, 1, 0])[1].ravel().tolist() == [3, -3, 5, 1]


def test_state_passes_from_window_to_window(windows):
    np.testing.assert_array_equal(windows(running_sum(), RAMP[:8])[1][:, 0], [RAMP[:4], RAMP[:4] + RAMP[4:8]])


@pytest.mark.parametrize("name", ["tone.wav", "tone.FLAC"])
def test_resampling_keeps_a_tone_and_drops_what_the_new_rate_cannot_hold(command, name):
    def tone(pitch, rate):
        return 0.4 * np.sin(2 * np.pi * pitch * np.arange(2 * rate) / rate)

    soundfile.write(name, tone(440, 44100) + tone(12000, 44100), 44100)
    command("run", saved(identity((1, 8000))), name, "--sample-rate", 16000, "-o", "y.npy")
    np.testing.assert_allclose(np.load("y.npy").ravel()[200:-200], tone(440, 16000)[200:-200], atol=1e-3)


def test_yamnet_states_its_rate_and_hears_a_tone_and_then_silence(command):
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(46800) / 48000)
    soundfile.write("x.flac", np.pad(tone, (0, 46800)), 48000)
    lines = command("run", shared_file("models/yamnet_int8.tflite"), "x.flac", "--max-delegated-partitions", 0).out
    assert "48000 Hz mono to 16000 Hz mono" in lines
    first, second = lines.splitlines()[-2:]
    assert "Sine wave" in first and second.startswith("0.975 to 1.950 s: Silence")


@pytest.mark.parametrize(
    ("shape", "arguments", "message"),
    [
        ((1, 4), ["x.wav"], "give --sample-rate"),
        ((1, 49, 10, 1), ["x.wav", "--sample-rate", 4], "which is no waveform"),
        ((1, 4), ["x.wav", "--sample-rate", 4, "--hop", 0], "at least one sample"),
        ((1, 4), ["text.wav", "--sample-rate", 4], "could not read text.wav"),
        ((1, 4), ["empty.wav", "--sample-rate", 8], "empty.wav holds no sound"),
        ((1, 4), ["--hop", 1], "no input is one"),
    ],
)
def test_a_mistake_gets_one_line(failure, shape, arguments, message):
    soundfile.write("x.wav", RAMP, 4)
    soundfile.write("empty.wav", RAMP[:0], 4)
    Path("text.wav").write_text("no sound")
    assert message in failure("run", saved(identity(shape)), *arguments)

"""The example, on a made-up voice. It needs the model: `pip install --no-deps silero-vad`."""

import importlib.util
import re
import runpy
import sys
import wave
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "find_speech.py")


def vowels(seconds, rate):
    """A buzz of varying pitch, through two resonances that move as a mouth's do."""
    time = np.arange(int(seconds * rate)) / rate
    pitch = 130 + 25 * np.sin(6 * time)
    harmonics = np.arange(1, 26)[:, None]
    peaks = (600 + 220 * np.sin(19 * time), 1600 + 450 * np.cos(13 * time))
    gains = sum(1 / (1 + ((harmonics * pitch - peak) / 100) ** 2) for peak in peaks) / harmonics
    sound = (gains * np.sin(harmonics * 2 * np.pi * np.cumsum(pitch) / rate)).sum(0)
    return 0.5 * sound / np.abs(sound).max() * np.sqrt(np.hanning(len(time)))


@pytest.mark.skipif(not importlib.util.find_spec("silero_vad"), reason="needs silero-vad")
@pytest.mark.parametrize(("rate", "channels", "width"), [(16000, 1, 2), (44100, 2, 3)])
def test_the_voice_is_found(rate, channels, width, tmp_path, monkeypatch, capsys):
    sound = np.concatenate([np.zeros(rate), vowels(0.7, rate), np.zeros(rate)])
    samples = (sound * 2**31).astype("<i4").repeat(channels).view(np.uint8).reshape(-1, 4)[:, -width:]
    with wave.open(str(tmp_path / "voice.wav"), "wb") as file:
        file.setparams((channels, width, rate, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    monkeypatch.setattr(sys, "argv", [EXAMPLE, str(tmp_path / "voice.wav")])
    runpy.run_path(EXAMPLE, run_name="__main__")
    start, end = map(float, re.findall(r"[\d.]+", capsys.readouterr().out))
    assert 0.95 < start < 1.2 < 1.4 < end < 1.9
    assert "torch" not in sys.modules

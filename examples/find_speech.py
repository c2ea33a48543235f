"""Finds the speech in a WAV file with Silero VAD, the model exactly as its makers publish it, and without PyTorch.

pip install --no-deps silero-vad
python examples/find_speech.py recording.wav
"""

import argparse
import importlib.metadata
import sys
import wave

import numpy as np

import ndscript

RATE, CHUNK = 16000, 512  # What the model takes at a time.
STARTS, STOPS = 0.5, 0.35  # The probabilities at which speech begins and ends.
SHORTEST_SPEECH, SHORTEST_PAUSE = 0.25, 0.1  # In seconds.


def read_wav(path):
    """One channel of float32 at 16 kHz."""
    with wave.open(path) as file:
        width, channels, rate = file.getsampwidth(), file.getnchannels(), file.getframerate()
        content = np.frombuffer(file.readframes(file.getnframes()), np.uint8)
    frames = content[: len(content) - len(content) % (width * channels)].reshape(-1, channels, width)
    # The top two bytes of a sample are plenty. A single byte is unsigned.
    samples = frames[..., -2:].copy().view("<i2") / np.float32(32768) if width > 1 else frames / np.float32(128) - 1
    sound = samples.mean(axis=(1, 2))
    if rate == RATE or not len(sound):
        return sound
    window = max(round(rate / RATE), 1)
    smooth = np.convolve(sound, np.ones(window) / window, "same")
    return np.interp(np.arange(0, len(smooth), rate / RATE), np.arange(len(smooth)), smooth).astype(np.float32)


def find_speech(model, sound):
    """The start and the end of each stretch of speech, in seconds."""
    model.reset_states()
    spans: list[tuple[float, float]] = []
    speaking = False
    for start in range(0, len(sound), CHUNK):
        chunk = sound[start : start + CHUNK]
        probability = model(
            np.pad(chunk, (0, CHUNK - len(chunk))), RATE
        ).item()  # The model remembers what came before.
        speaking = probability >= (STOPS if speaking else STARTS)
        if speaking:
            goes_on = spans and start / RATE - spans[-1][1] < SHORTEST_PAUSE
            spans.append((spans.pop()[0] if goes_on else start / RATE, (start + len(chunk)) / RATE))
    return [(start, end) for start, end in spans if end - start >= SHORTEST_SPEECH]


def main():
    parser = argparse.ArgumentParser(description="Print where a recording has speech.")
    parser.add_argument("wav", help="a WAV file of integer samples")
    path = parser.parse_args().wav
    try:
        # Importing the package would import torch, so only its file is looked up.
        archive = importlib.metadata.distribution("silero-vad").locate_file("silero_vad/data/silero_vad.jit")
        sound = read_wav(path)
    except importlib.metadata.PackageNotFoundError:
        sys.exit("error: the model is missing; run `pip install --no-deps silero-vad`")
    except (OSError, EOFError, wave.Error) as error:
        sys.exit(f"error: cannot read {path} as a WAV file of integer samples: {str(error) or 'it ends early'}")
    spans = find_speech(ndscript.load(str(archive)), sound)
    print("\n".join(f"speech from {start:.2f} s to {end:.2f} s" for start, end in spans) or "no speech")


if __name__ == "__main__":
    main()

"""Silero's voice activity detector, fed a stream in chunks of 512 samples at 16 kHz. It keeps state between calls."""

# ---- inputs ----
import numpy as np

ARCHIVE = ("silero_vad", "data/silero_vad.jit")
CALLS = 32
SCALE = 1  # The result is a probability.


def inputs(rng):
    time = np.arange(CALLS * 512) / 16000
    while True:
        # A gliding tone with vowel-like overtones, switched on and off, over faint noise.
        pitch = rng.uniform(100, 200)
        phase = 2 * np.pi * np.cumsum(pitch * (1 + 0.15 * np.sin(rng.uniform(4, 12) * time))) / 16000
        formants = rng.uniform([400, 1000, 2300], [800, 1900, 2900])
        voice = sum(np.sin(k * phase) * (1 / (1 + ((k * pitch - formants) / 90) ** 2)).sum() for k in range(1, 25))
        audio = 0.1 * voice * np.maximum(0, np.sin(rng.uniform(6, 20) * time)) + rng.normal(0, 0.003, time.size)
        for chunk in audio.astype("float32").reshape(CALLS, 1, 512):
            yield chunk, 16000


def onnx(archive, threads):
    """Silero's own ONNX file leaves the state and the end of the last chunk to its caller."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    session = onnxruntime.InferenceSession(archive.with_suffix(".onnx"), options, ["CPUExecutionProvider"])
    state, context = np.zeros((2, 1, 128), "float32"), np.zeros((1, 64), "float32")

    def detect(chunk, rate):
        nonlocal state, context
        audio = np.concatenate([context, chunk], 1)
        probability, state = session.run(None, {"input": audio, "state": state, "sr": np.array(rate)})
        context = audio[:, -64:]
        return probability

    return detect

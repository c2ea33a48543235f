"""Compiles listen.py with the library in speech.py, and feeds it a stream. It needs a C compiler, `cc`."""

from pathlib import Path

import numpy as np
from speech import Tokenizer, speech

import ndscript

script = Path(__file__).with_name("listen.py")
unit = ndscript.compile(script.read_text(encoding="utf-8"), script, libraries=[speech])

# The second chunk is loud from its first sample only because the filter remembers the end of the first.
for chunk in np.float32([[0, 1, -1, 0, 1], [-1, 0, 0, 1, 1]]):
    print("loud at", unit.loud_moments(chunk))
print(unit.known_words(Tokenizer(["play", "music"]), "Please play some music"))

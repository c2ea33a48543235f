"""Any text gets diagnostics or code, and that code gives a result or a `RunError` within its limits."""

import functools
import io
import keyword
import random
import re

import ndscript
from fuzz import harness
from ndscript.frontend.diagnostics import report

LIMITS = ndscript.Limits(seconds=1, memory=16 << 20, steps=20_000)
_WORD = re.compile(r"""[A-Za-z_]\w*|\d[\w.]*|"[^"\n]*"|'[^'\n]*'""")
_OPERATOR = re.compile(r" (?:[-+*/%@&|^<>=!]{1,3}|and|or|in|is|is not|not in) ")
_GROUP = re.compile(r"\w*\([^()\n]*\)|\w*\[[^\[\]\n]*\]|\{[^{}\n]*\}")
_ODD = ["None", "()", "[]", "{}", "...", "-1", "1j", "b''", "(lambda: 0)", "f'{x}'", "2**63", "*x", "(x := 0)", "''"]


def seeds():
    return [text.encode() for text in harness.scripts()]


@functools.cache
def _material(pattern):
    return sorted({found for text in harness.scripts() for found in pattern.findall(text)})


def mutate(data, most, seed):
    """Swaps words, operators, brackets and lines. Most results still parse, which random bytes would not."""
    choose, text = random.Random(seed), data.decode(errors="replace")
    lines, kind = text.split("\n"), choose.randrange(10)
    at = choose.randrange(len(lines))
    if kind < 7:
        pattern = [_WORD, _WORD, _WORD, _WORD, _OPERATOR, _GROUP, _GROUP][kind]
        places = [found for found in pattern.finditer(text) if not keyword.iskeyword(found[0]) or found[0].istitle()]
        if places:
            place, local = choose.choice(places), [found[0] for found in places]
            pools = [local, local, _material(pattern), *([] if pattern is _OPERATOR else [_ODD, _material(_GROUP)])]
            lines = [text[: place.start()] + choose.choice(choose.choice(pools)) + text[place.end() :]]
    elif kind == 7:
        del lines[at]
    else:
        line = choose.choice(lines if kind == 8 else _material(re.compile(r"(?m)^.+$"))).strip()
        indent = lines[at][: len(lines[at]) - len(lines[at].lstrip())]
        lines[at] = f"{indent}{line}\n{' ' * line.endswith(':')}{lines[at]}"
    return "\n".join(lines).encode()[:most]


def attempt(data):
    text = data.decode(errors="surrogateescape")
    try:
        unit = ndscript.compile(text, limits=LIMITS)
    except ndscript.CheckError as error:
        assert error.diagnostics
        report(error.diagnostics)
        return
    entries = {name: getattr(unit, name) for name in dir(unit)}
    try:
        with ndscript.redirect_print(io.StringIO()):
            entries.get("main", lambda: None)()
    except ndscript.RunError as error:
        # The checker promises that names are bound and that values have the attributes that their types say.
        assert not str(error).startswith(("NameError", "UnboundLocalError", "SystemError")), str(error)

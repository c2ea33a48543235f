"""What the targets share. A fault is saved and the run goes on, so that one run can find many kinds."""

import hashlib
import sys
import traceback
import warnings
from pathlib import Path

FOLDER = Path(__file__).parent
FINDINGS = FOLDER / "findings"


def scripts():
    """The language tests, which between them use all that the checker knows."""
    from tests.language.harness import cases

    return [case.source for case in cases()]


def keep(name, data, error):
    """Saves the shortest input for each place where something failed, with its traceback."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    path = FINDINGS / f"{name}-{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
    if not path.exists() or len(data) < path.stat().st_size:
        path.write_bytes(data)
        path.with_suffix(".txt").write_text("".join(traceback.format_exception(error, limit=-12)), errors="replace")


def fuzz(name, module, options):
    """`module` has `attempt(data)`, `seeds()` and perhaps `mutate(data, most, seed)`."""
    import atheris

    corpus = FOLDER / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    FINDINGS.mkdir(exist_ok=True)
    for seed in module.seeds():
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)

    def attempt(data):
        try:
            module.attempt(data)
        except Exception as error:
            keep(name, data, error)

    warnings.simplefilter("ignore")
    longest = getattr(module, "LONGEST", 16384)
    defaults = ["-timeout=30", "-rss_limit_mb=2048", f"-max_len={longest}", f"-artifact_prefix={FINDINGS / name}-"]
    mutator = {"custom_mutator": module.mutate} if hasattr(module, "mutate") else {}
    atheris.Setup([sys.argv[0], str(corpus), *defaults, *options], attempt, **mutator)
    atheris.Fuzz()

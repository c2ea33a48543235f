"""Fuzzes one target with atheris, or replays files through it.

    python -m fuzz parser|checker|archives|exports|weights [-max_total_time=600 and other options of libFuzzer]
    python -m fuzz checker fuzz/findings/FILE

Each kind of fault leaves its shortest input and its traceback in fuzz/findings/.
"""

import importlib
import sys
from pathlib import Path

from fuzz import harness

# For each target, the code whose coverage guides the search.
GUIDES = {
    "parser": ("ndscript.frontend.syntax",),
    "checker": ("ndscript.frontend.checker", "ndscript.frontend.modules", "ndscript.frontend.shapes"),
    "archives": ("ndscript.runtime.archives", "ndscript.frontend.archives"),
    "exports": ("ndscript.runtime.archives",),
    "weights": ("ndscript.runtime.archives",),
}


def main(name="", *options):
    if name not in GUIDES:
        sys.exit(__doc__)
    if files := [Path(option) for option in options if Path(option).is_file()]:
        for file in files:
            importlib.import_module(f"fuzz.{name}").attempt(file.read_bytes())
        return

    import atheris

    root = Path(__file__).parents[1] / "ndscript"
    modules = [path.relative_to(root.parent).with_suffix("") for part in root.iterdir() for path in part.rglob("*.py")]
    names = [".".join(module.parts) for module in modules if module.name != "__init__"]
    others = [module for module in names if not module.startswith(GUIDES[name])]
    with atheris.instrument_imports(include=["ndscript"], exclude=others):
        for module in set(names).difference(others):
            importlib.import_module(module)
    harness.fuzz(name, importlib.import_module(f"fuzz.{name}"), options)


main(*sys.argv[1:])

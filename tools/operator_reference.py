"""Writes the tables of docs/operators.md from the declarations: `python -m tools.operator_reference`.

The text above the marker is written by hand, and kept.
"""

import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from ndscript.runtime.dispatch.declaration import CONSTANT, Operator
from ndscript.runtime.dispatch.differentiable import has_derivative, lacks_derivative
from ndscript.runtime.dispatch.table import Table
from ndscript.typesys import dtypes
from ndscript.typesys.types import TENSOR, Type

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "operators.md"
MARKER = "<!-- What follows is generated: run `python -m tools.operator_reference`. -->\n"
NAMESPACES = {"linalg_": "torch.linalg", "fft_": "torch.fft", "special_": "torch.special", "": "torch"}
GROUPS = {
    "bool": dtypes.BOOLEAN,
    "int": dtypes.INTEGRAL,
    "half": dtypes.HALVES,
    "float": dtypes.FLOATING,
    "complex": dtypes.COMPLEX,
}
# The families that the page leaves out as a whole, and does not list by name.
UNLISTED = re.compile(r"_.*|.*(backward|_jvp|sparse|cudnn|miopen|mkldnn|fbgemm).*")
# Methods of lists and dicts that happen to hold tensors.
ON_CONTAINERS = re.compile(r"Dict\(|\w+::(clear|count|dict|eq|index|ne|remove|sort|sorted)\.\w+\((Tensor\[\]|\()")


def _holds_tensor(type_: Type) -> bool:
    return type_ is TENSOR or any(map(_holds_tensor, type_.parts))


def _on_tensors(name: str) -> list[Operator]:
    return [
        overload
        for overload in Table().overloads(f"aten::{name}")
        if any(_holds_tensor(given.type) for given in (*overload.schema.parameters, *overload.schema.returns))
        and not ON_CONTAINERS.search(overload.text)
    ]


def _has_output(overload: Operator) -> bool:
    return any(parameter.is_output for parameter in overload.schema.parameters)


def _dtypes(overloads: Sequence[Operator]) -> str:
    """The dtypes that a call may have, with those that the operator first turns into another."""
    taken = {
        name
        for overload in overloads
        for name in dtypes.EVERY
        if overload.dtypes is None or overload.result.lifted(dtypes.dtype_of(dtypes.CODES[name])) in overload.dtypes
    }
    if all(group.names <= taken for group in GROUPS.values()):
        return "any"
    words = [
        word if group.names <= taken else ", ".join(name for name in group if name in taken)
        for word, group in GROUPS.items()
    ]
    return ", ".join(filter(None, words))


def _derivative(overloads: Sequence[Operator]) -> str:
    """Empty where none is needed, as for a comparison."""
    overloads = [overload for overload in overloads if overload.derivative != CONSTANT]
    has, lacks = any(map(has_derivative, overloads)), any(map(lacks_derivative, overloads))
    return "some overloads" if has and lacks else "yes" if has else "no" if lacks else ""


def _row(name: str, prefix: str) -> str:
    overloads = _on_tensors(name)
    plain = [overload for overload in overloads if not _has_output(overload)]
    forms = {
        "in place": any(overload.implemented for overload in _on_tensors(f"{name}_")),
        "`out=`": any(overload.implemented and _has_output(overload) for overload in overloads),
    }
    cells = [
        f"`{name.removeprefix(prefix)}`",
        _dtypes([overload for overload in plain if overload.implemented]),
        ", ".join(form for form, exists in forms.items() if exists),
        _derivative([overload for overload in plain if overload.implemented]),
        ", ".join(f"`{overload.overload or 'default'}`" for overload in plain if not overload.implemented),
    ]
    return f"| {' | '.join(cells)} |"


def _paragraph(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(f"`{name}`" for name in sorted(names)) + ".", 120)


def _functional_names() -> set[str]:
    scripts = (ROOT / "runtime" / "prelude" / "torch.nn.functional").glob("*.script")
    text = "".join(path.read_text(encoding="utf-8") for path in scripts)
    return set(re.findall(r"^(?:def )?([a-z]\w*)(?:\(| = )", text, re.MULTILINE))


def generated() -> str:
    every = {name.removeprefix("aten::") for name in Table().names() if name.startswith("aten::")}
    runs = {name: any(overload.implemented for overload in _on_tensors(name)) for name in every if _on_tensors(name)}
    # An in-place form stands with its operator, unless only one of the two runs.
    names = sorted(name for name in runs if not (name.endswith("_") and runs.get(name[:-1]) == runs[name]))
    running = {name for name in names if runs[name]}
    sections = {"torch.nn.functional": _paragraph(_functional_names())}
    tables = {
        prefix: ["| operator | dtypes | also | derivative | overloads left out |", "| --- " * 5 + "|"]
        for prefix in NAMESPACES
    }
    for name in sorted(name for name in running if name[0].islower()):
        prefix = next(filter(name.startswith, NAMESPACES), "")
        tables[prefix].append(_row(name, prefix))
    sections |= {NAMESPACES[prefix]: "\n".join(tables[prefix]) for prefix in sorted(tables)}
    sections["Private operators that run"] = _paragraph(name for name in running if not name[0].islower())
    sections["Left out, by name"] = _paragraph(n for n in names if n not in running and not UNLISTED.fullmatch(n))
    return "".join(f"\n## {title}\n\n{body}\n" for title, body in sections.items())


def page() -> str:
    return PAGE.read_text(encoding="utf-8").partition(MARKER)[0] + MARKER + generated()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

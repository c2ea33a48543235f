"""Writes which modules declare each operator, so that a process imports only the families that its script uses.

Run `python -m tools.operator_index` after adding an operator.
"""

from ndscript.runtime.dispatch.table import INDEX, declared


def listing() -> str:
    homes = {name: sorted({operator.home for operator in overloads}) for name, overloads in declared().items()}
    return "".join(f"{name} {' '.join(homes[name])}\n" for name in sorted(homes))


if __name__ == "__main__":
    INDEX.write_text(listing(), encoding="utf-8")

"""Writes `frontend/torch_keywords.txt`. Needs torch.

A function in Python has a signature. For one in C++, the names are those of its stubs and of its operator's schemas.
"""

import ast
import inspect
from collections import defaultdict
from pathlib import Path

import torch

OWNERS = {
    "torch": torch,
    "torch.Tensor": torch.Tensor,
    "torch.nn.functional": torch.nn.functional,
    "torch.nn.utils": torch.nn.utils,
    "torch.optim": torch.optim,
    "torch.optim.lr_scheduler": torch.optim.lr_scheduler,
}
STUBS = ("_C/__init__.pyi", "_C/_VariableFunctions.pyi", "_C/_nn.pyi", "nn/functional.pyi")


def stubbed() -> dict[str, set[str]]:
    found = defaultdict(set)
    for stub in STUBS:
        for node in ast.walk(ast.parse(Path(torch.__file__).parent.joinpath(stub).read_text("utf-8"))):
            if isinstance(node, ast.FunctionDef):
                found[node.name].update(part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg))
    return found


def keywords(name: str, member: object, stubs: dict[str, set[str]]) -> set[str] | None:
    """None where any may do, or nothing says which."""
    if inspect.isfunction(member) or (inspect.isclass(member) and member.__module__.startswith("torch.optim")):
        parameters = inspect.signature(member, follow_wrapped=False).parameters.values()
        return None if any(item.kind is item.VAR_KEYWORD for item in parameters) else {item.name for item in parameters}
    schemas = torch._C._jit_get_schemas_for_operator(f"aten::{name}")
    if inspect.isroutine(member) and schemas and name in stubs:
        return stubs[name] | {argument.name for schema in schemas for argument in schema.arguments}
    return None


def main() -> None:
    stubs, lines = stubbed(), []
    for path, owner in OWNERS.items():
        for name in dir(owner):
            if not name.startswith("_") and (found := keywords(name, getattr(owner, name), stubs)) is not None:
                lines.append(" ".join([f"{path}.{name}", *sorted(found - {"self", "input", "out"})]) + "\n")
    Path(__file__).parents[1].joinpath("frontend", "torch_keywords.txt").write_text("".join(lines), "utf-8")


if __name__ == "__main__":
    main()

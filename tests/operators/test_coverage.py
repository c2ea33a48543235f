"""Every operator on tensors is held to torch by a test that needs no torch."""

import ndscript
from ndscript.frontend import ir
from ndscript.frontend.ir_walk import walk
from ndscript.runtime.dispatch.table import declared
from ndscript.unit import program_of
from tests.operators import test_quantised
from tests.operators.harness import UNCHECKED, Failure, cases, script

ALWAYS_REFUSED = {"aten::chalf", "aten::cuda"}


def _names(operators):
    """Those on Python's own values have their cases in `tests/language`. `math.tan` says nothing of `torch.tan`."""
    return {operator.name for operator in operators if not operator.home.startswith("python.")}


def _called(code, inputs):
    program = program_of(ndscript.compile(script(code, inputs, UNCHECKED)))
    nodes = walk(statement for function in program.functions for statement in function.body)
    return _names(node.operator for node in nodes if isinstance(node, ir.OperatorCall))


def test_each_operator_has_a_case():
    covered = _called(test_quantised.CODE, test_quantised.INPUTS)
    for case in cases():
        if not isinstance(case.expected, Failure):
            covered |= _called(case.code, {})
        elif any(name.partition("::")[2] in case.code for name in ALWAYS_REFUSED):
            covered |= _called(case.code, {}) & ALWAYS_REFUSED
    missing = _names(operator for overloads in declared().values() for operator in overloads) - covered
    assert not missing, f"add a line to tests/operators/cases for each of {sorted(missing)}"

import ast

import pytest

from ndscript.frontend.modules.index import Module
from ndscript.frontend.modules.loader import Loader
from ndscript.frontend.source import Source
from ndscript.runtime.dispatch.table import Table
from ndscript.runtime.models.evaluation import evaluator_for


@pytest.fixture
def evaluate():
    """The value of an expression at the end of a text."""

    def run(text, expression="result", *, is_building=False, limits=None, path=None):
        module = Module(Source("model.py", text), path)
        evaluator = evaluator_for(Loader(module), Table(()), is_building, limits)
        return evaluator.evaluate(module, ast.parse(expression, mode="eval").body)

    return run

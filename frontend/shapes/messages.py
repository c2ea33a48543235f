"""How facts and findings are put into words."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.diagnostics import Diagnostic, Label
from ndscript.frontend.shapes.state import State
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES, without
from ndscript.typesys.shapes.annotated import Contradiction
from ndscript.typesys.shapes.dimensions import ShapeError
from ndscript.typesys.shapes.facts import (
    ANY_TENSOR,
    CONSTANTS,
    Attributes,
    Fact,
    Items,
    Maybe,
    Run,
    TensorFact,
    any_of,
    run_in,
    written,
)
from ndscript.typesys.symbolic import UNKNOWN, Symbolic
from ndscript.typesys.types import Type

_LONGEST_NAME = 30
_MOST_OPERANDS = 4
_SPELLINGS = {
    **{"__and__": "&", "__or__": "|", "__xor__": "^", "__iand__": "&=", "__ior__": "|=", "__ixor__": "^="},
    **{"Bool": "bool", "Int": "int", "IntImplicit": "int", "Float": "float", "FloatImplicit": "float"},
    **{"ScalarImplicit": "item", "numpy_T": "T", "rows": "for", "rsub": "sub"},
}


def is_telling(fact: Fact) -> bool:
    """Whether `fact` says something about a tensor or a size."""
    if type(fact) is Items:
        return any(map(is_telling, fact.items))
    if type(fact) is Attributes:
        return any(is_telling(held) for _, held in fact.known)
    if type(fact) in (Maybe, Run):
        return is_telling(fact[-1])
    return fact != ANY_TENSOR if type(fact) is TensorFact else type(fact) is Symbolic and fact is not UNKNOWN


def described(fact: Fact, type_: Type) -> str:
    """`type_`, with all that `fact` adds to it."""
    if type(fact) is Maybe:
        return f"Optional[{described(fact.value, without(type_, types.NONE))}]"
    if type(fact) is TensorFact:
        return str(fact)
    if type(fact) in (int, Symbolic) and fact is not UNKNOWN:
        return f"int ({fact})"
    if type(fact) is Items and isinstance(type_, FIXED_TUPLES) and len(fact.items) == len(type_.elements):
        if is_telling(fact) and run_in(fact.items) is None:
            return f"Tuple[{', '.join(map(described, fact.items, type_.elements))}]"
    elif type(fact) is Items and type_.parts == (types.INT,) and fact.items != (Run(),):
        return f"{types.describe(type_)} ({written(fact.items)})"
    elif type(fact) is Items and type_.parts == (types.TENSOR,):
        return str(type_).replace("Tensor", described(any_of(fact.items), types.TENSOR))
    return types.describe(type_)


def printed(fact: Fact) -> str:
    """A value in a message."""
    if type(fact) is Items:
        return written(map(printed, fact.items))
    return str(fact) if type(fact) in (*CONSTANTS, Symbolic, Run) else "?"


def operator_name(name: str) -> str:
    """As users know it: `linalg.solve`, and `&` for `__and__`."""
    family, _, rest = name.partition("_")
    return f"{family}.{rest}" if family in ("linalg", "fft", "special") else _SPELLINGS.get(name, name)


class Operand(NamedTuple):
    """A tensor that a message mentions."""

    name: str  # In backticks, or empty where its text is too long to repeat.
    tensor: TensorFact
    origin: Span

    def __str__(self) -> str:
        return f"{self.name} ({self.tensor})" if self.name else str(self.tensor)

    @property
    def label(self) -> Label:
        return Label(self.origin, f"{self.name or 'this'} is {self.tensor}")


def name_of(span: Span) -> str:
    return f"`{span.text}`" if span.line == span.end_line and 0 < len(span.text) <= _LONGEST_NAME else ""


def operands(state: State, expressions: Sequence[ir.Expression], facts: Sequence[Fact]) -> Iterator[Operand]:
    for expression, fact in zip(expressions, facts):
        while isinstance(expression, ir.Cast | ir.Block):
            expression = expression.value if isinstance(expression, ir.Cast) else expression.result
        origin = state.origins.get(expression.variable) if isinstance(expression, ir.Load) else None
        if type(fact) is TensorFact and fact != ANY_TENSOR:
            yield Operand(name_of(expression.span), fact, origin or expression.span)
        elif type(fact) is Items and isinstance(expression, ir.Collection) and len(expression.items) == len(fact.items):
            yield from operands(state, expression.items, fact.items)
        elif type(fact) is Items:
            found = (item.each if type(item) is Run else item for item in fact.items)
            tensors = dict.fromkeys(item for item in found if type(item) is TensorFact)
            yield from (Operand("", tensor, origin or expression.span) for tensor in tensors)


def operand_text(state: State, expression: ir.Expression, fact: Fact) -> str:
    return str(next(operands(state, [expression], [fact]), name_of(expression.span) or "the tensor"))


def _in_words(parts: Sequence[object]) -> str:
    return " and ".join(filter(None, [", ".join(map(str, parts[:-1])), *map(str, parts[-1:])]))


def _labels(found: Iterable[Operand], span: Span) -> list[Label]:
    return [operand.label for operand in found if operand.origin != span and not operand.origin.source.built_in]


def refused(complaint: str, found: Iterable[Operand], error: ShapeError, span: Span) -> Diagnostic:
    return Diagnostic(error.code, f"{complaint}: {error}", span, related=_labels(found, span))


def refused_call(name: str, found: Iterable[Operand], error: ShapeError, span: Span) -> Diagnostic:
    shown = list(dict.fromkeys(found))[:_MOST_OPERANDS]
    return refused(f"`{name}` cannot take {_in_words(shown) or 'these arguments'}", shown, error, span)


def broken_promise(
    subject: str, error: Contradiction, found: Iterable[Operand], span: Span, annotation: ir.Annotation
) -> Diagnostic:
    """`subject` is such as "the result" or "`x` of `dense`"."""
    related = [Label(annotation.span, f"{error.wanted} is expected here")]
    related += _labels((operand for operand in found if operand.tensor == error.found), span)[:1]
    return Diagnostic(
        "annotation-mismatch", f"{subject} {error.problem}", span, label=str(error.found), related=related
    )


def with_caller(diagnostic: Diagnostic, call: Span) -> Diagnostic:
    related = [*diagnostic.related, Label(call, "in this call")]
    return Diagnostic(diagnostic.code, diagnostic.message, diagnostic.span, label=diagnostic.label, related=related)

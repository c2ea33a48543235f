"""The parser agrees with Python's: on the nodes, on their positions, and on what is no Python at all."""

import ast
import pickle
import re
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ndscript
from ndscript.frontend.source import Source, Span
from ndscript.frontend.syntax import ParseError, parse_expression, parse_statements, span_of
from ndscript.frontend.syntax.newer_nodes import TypeAlias, type_parameters

pytestmark = pytest.mark.filterwarnings("error")


def cases(name):
    parts = re.split(r"(?m)^=== (.*)\n", Path(__file__).with_name(name).read_text(encoding="utf-8"))
    return list(zip(parts[1::2], parts[2::2]))


ACCEPTED = dict(cases("accepted.txt"))


def parse(text, *lines, **options):
    return parse_statements(Source("test.py", text), *lines, **options)


def refusal(text, *lines):
    with pytest.raises(ParseError) as caught:
        parse(text, *lines)
    return caught.value.diagnostic


def python_parse(text, **options):
    """What Python makes of `text`, with columns in characters; None if it refuses."""
    with warnings.catch_warnings(action="ignore"):
        try:
            tree = ast.parse(text, **options)
        except SyntaxError:
            return None
    lines = [line.encode() for line in text.split("\n")]
    for node in ast.walk(tree):
        if hasattr(node, "col_offset"):
            node.col_offset = len(lines[node.lineno - 1][: node.col_offset].decode(errors="ignore"))
            node.end_col_offset = len(lines[node.end_lineno - 1][: node.end_col_offset].decode(errors="ignore"))
    return tree.body


def dump(statements):
    """Without the positions inside f-strings, which differ from one version of Python to the next."""
    module = ast.Module(statements, [])
    for string in [node for node in ast.walk(module) if type(node).__name__ in ("JoinedStr", "TemplateStr")]:
        for node in list(ast.walk(string))[1:]:
            node.lineno = node.col_offset = node.end_lineno = node.end_col_offset = 0
            if isinstance(node, ast.JoinedStr):  # Python 3.12.1 leaves empty pieces in a format specification.
                node.values = [piece for piece in node.values if getattr(piece, "value", None) != ""]
    return ast.dump(module, include_attributes=True, indent=1)


@pytest.mark.parametrize("name", ACCEPTED)
def test_gives_the_nodes_that_python_gives(name):
    assert dump(parse(ACCEPTED[name])) == dump(python_parse(ACCEPTED[name], type_comments=True))


@pytest.mark.parametrize(("expected", "text"), cases("refused.txt"))
def test_refuses_with_the_place_and_the_cause(expected, text):
    place, cause = expected.split(" ", 1)
    found = refusal(text)
    assert python_parse(text) is None
    assert (found.code, f"{found.line}:{found.column}") == ("syntax-error", place)
    assert cause in found.message


PREFIXES = st.sampled_from(["", "", "", "-", "~", "not ", "await ", "*", "lambda: ", "x := "])
INFIXES = st.sampled_from(re.findall(r"\S+", "+ - * / ** @ << & ^ | < == is is_not in not_in and or , : if_a_else"))
WRAPPERS = st.sampled_from(["({})", "[{}]", "{{{}}}", "f({})", "x[{}]", "({}).y", "[{} for a in b]", "f(k={})"])
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "é", "1", "2.5", "'s'", "None", "a.b"]),
    lambda inner: st.one_of(
        st.builds(lambda left, infix, right: f"{left} {infix.replace('_', ' ')} {right}", inner, INFIXES, inner),
        st.builds(str.__add__, PREFIXES, inner),
        st.builds(str.format, WRAPPERS, inner),
    ),
    max_leaves=8,
)
STATEMENTS = st.sampled_from(["{}", "{} = a", "del {}", "with {}: a", "for {} in a: b", "match a:\n case {}: b"])


def is_newer(node):
    """Whether it may be syntax that the running Python lacks, and we have."""
    match node:
        case ast.ListComp(ast.Starred()) | ast.SetComp(ast.Starred()) | ast.GeneratorExp(ast.Starred()):
            return True
        case ast.DictComp(value=None) | ast.ExceptHandler(ast.Tuple()) | ast.MatchValue(ast.UnaryOp() | ast.BinOp()):
            return True
    return bool(type_parameters(node)) or isinstance(node, TypeAlias)


def assert_agrees(text):
    if (expected := python_parse(text)) is not None:
        assert dump(parse(text)) == dump(expected)
        return
    try:
        ours = ast.Module(parse(text), [])
    except ParseError as error:
        assert error.diagnostic.code == "syntax-error"
    else:
        assert sys.version_info < (3, 15) and any(map(is_newer, ast.walk(ours)))


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(STATEMENTS, EXPRESSIONS)
def test_agrees_on_generated_code(statement, expression):
    assert_agrees(statement.format(expression))


# Python's versions disagree on which f-strings are valid, and read type comments only on request.
DAMAGEABLE = [text for name, text in ACCEPTED.items() if name not in ("f-strings", "type comments", "form feeds")]


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.sampled_from(DAMAGEABLE), st.randoms(use_true_random=False))
def test_agrees_on_damaged_code(text, random):
    words = re.findall(r"\w+|\n *|.", text)
    words[random.randrange(1, len(words))] = random.choice(["", f" {random.choice(words)} "])
    assert_agrees("".join(words))


def test_parses_some_lines_with_the_positions_of_the_file():
    source = Source("test.py", "class A:\r\n    def f(é):\r\n        return 'é' + é\r\n    not Python")
    (function,) = parse_statements(source, 2, 3)
    assert span_of(source, function.body[0].value.right) == Span(source, 3, 21, 3, 22)


def test_fields_of_an_f_string_have_their_own_positions_and_any_quotes():
    source = Source("test.py", 'f"""a\n {d["k"] + f"{"\\n"}"}"""')
    value = parse_statements(source)[0].value.values[1].value
    assert span_of(source, value.left).text == 'd["k"]'
    assert value.right.values[0].value.value == "\n"


def test_an_archive_may_name_an_attribute_like_a_keyword():
    text = "class A:\n  lambda : float\n  else : int\n  def f(self):\n    self.if = self.lambda.None"
    first, second, method = parse(text, archive=True)[0].body
    assert (first.target.id, second.target.id) == ("lambda", "else")
    assert ast.unparse(method.body[0]) == "self.if = self.lambda.None"
    assert refusal(text).code == "syntax-error"


@pytest.mark.parametrize(
    ("text", "comments"),
    [
        ("a = []  # type: List[int]", ["List[int]"]),
        ("a = [\n]  # type: List[int]", ["List[int]"]),
        ("a = 1; b = 2  # type: int", ["int"]),
        ("a = 1  # type: ignore[misc]", []),
        ("a = 1\n# type: int\nf(  # type: int\n)", []),
        ("def f(a):\n  'Text.'\n  # type: (int) -> int\n  return a", ["(int) -> int"]),
        ("def f(a):  # type: ignore\n  # type: (int) -> int\n  return a", ["(int) -> int"]),
        ("def f(a):\n  a += 1\n  # type: (int) -> int\n  return a", []),
    ],
)
def test_type_comments(text, comments):
    nodes = ast.walk(ast.Module(parse(text), []))
    assert [node.type_comment for node in nodes if getattr(node, "type_comment", None)] == comments


@pytest.mark.parametrize(("heading", "text"), cases("newer.txt"))
def test_takes_the_syntax_of_newer_pythons(heading, text):
    statements = parse(text)
    assert statements[-1].end_lineno == text.count("\n")
    if sys.version_info >= tuple(map(int, heading.split()[0].split("."))):
        assert dump(statements) == dump(python_parse(text))


@pytest.mark.parametrize(("heading", "text"), cases("newer.txt"))
def test_newer_syntax_hides_nothing_after_it(heading, text):
    script = "SCALE = 2\n\n@torch.jit.script\ndef double(n: int) -> int:\n    return SCALE * n\n"
    assert ndscript.compile(text + script).double(4) == 8


def test_an_expression_in_a_string_stands_where_the_string_does():
    at = Span(Source("test.py", ""), 7, 2, 7, 9)
    node = parse_expression("  Dict[str,\n int] ", at)
    assert ast.unparse(node) == "Dict[str, int]"
    assert {span_of(at.source, each) for each in ast.walk(node) if isinstance(each, ast.expr)} == {at}
    for text in ("", "a b", "a = 1", "a\nb", "a\0", "'\ud800'"):
        with pytest.raises(ParseError) as caught:
            parse_expression(text, at)
        assert caught.value.diagnostic.span == at


@pytest.mark.parametrize(
    ("limit", "make"),
    [
        (100, lambda size: "(" * size + "a" + ")" * size),
        (100, lambda size: "".join(" " * depth + "if a:\n" for depth in range(size)) + " " * size + "b"),
        (100, lambda size: "-" * size + "a"),
        (50, lambda size: "f'{" * size + "a" + "}'" * size),
        (4300, lambda size: "9" * size),
    ],
)
def test_limits(limit, make):
    assert len(parse(make(limit))) == 1
    assert refusal(make(limit + 1)).code == "too-complex"


@pytest.mark.parametrize("link", [" + a", " and a", ".b()", " if a else a", "\nelif a: a"])
def test_long_chains_need_no_recursion(link):
    assert len(parse("if a: a" + link * 3000)) == 1


def test_threads_parse_at_once():
    texts = list(ACCEPTED.values()) * 4
    with ThreadPoolExecutor(4) as pool:
        assert list(map(dump, pool.map(parse, texts))) == [dump(parse(text)) for text in texts]


def test_an_error_pickles():
    error = pickle.loads(pickle.dumps(ParseError(refusal("a b"))))
    assert str(error) == "test.py:1:3: did not expect `b` here"

"""`ndscript lsp`, through a real client. In a text, `$` marks the cursor."""

import asyncio
import os
import sys
from pathlib import Path

import pytest
import pytest_asyncio
from lsprotocol import types
from pytest_lsp import ClientServerConfig, LanguageClient, client_capabilities

pytestmark = pytest.mark.asyncio(loop_scope="module")
ROOT = Path(__file__).parents[2]
LIBRARY = ROOT / "examples/extending/speech.py"
EVERYWHERE = types.Range(types.Position(0, 0), types.Position(1000, 0))

HELPERS = """\
import enum

SCALE = 2.0


def double(x: Tensor) -> Tensor:
    "Twice `x`."
    return x * SCALE


class Box:
    def __init__(self, width: int):
        self.width = width

    def area(self) -> int:
        return self.width * self.width


class Side(enum.Enum):
    LEFT = 1
"""
MODEL = """\
from typing import Annotated

import torch.nn.functional as F

import helpers
from helpers import Box, Side, double as twice


def forward(x: Annotated[Tensor, "float32[batch, 8]"], bias: Optional[Tensor]):
    weight = torch.ones(8, 4)
    hidden = F.relu(x @ weight)
    rows, columns = hidden.shape
    if bias is not None:
        hidden = hidden + bias
    box = Box(columns)
    sizes = [x * 2 for x in range(box.width)]
    for part in weight.unbind(0):
        print(part, Side.LEFT)
    return twice(hidden) * helpers.SCALE, box.area(), torch.ops.speech.smooth(x)
"""


class Editor:
    def __init__(self, client, folder):
        self.client, self.folder, self.versions = client, folder, {}

    def uri(self, name):
        return name if ":" in name else (self.folder / name).as_uri()

    def identifier(self, name):
        return types.TextDocumentIdentifier(self.uri(name))

    async def diagnostics(self, name):
        """Those of the present version."""
        key = self.uri(name), self.versions[name]
        await self.until(lambda: key in self.client.answered)
        return self.client.diagnostics[self.uri(name)]

    async def until(self, condition):
        async with asyncio.timeout(120):
            while not condition():
                await asyncio.sleep(0.01)

    def codes(self, name):
        return [found.code for found in self.client.diagnostics.get(self.uri(name), ())]

    async def open(self, name, text):
        self.versions[name] = 1
        item = types.TextDocumentItem(self.uri(name), "python", 1, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return await self.diagnostics(name)

    def change(self, name, text, where=None):
        self.versions[name] += 1
        change = (
            types.TextDocumentContentChangePartial(where, text)
            if where
            else types.TextDocumentContentChangeWholeDocument(text)
        )
        document = types.VersionedTextDocumentIdentifier(self.versions[name], self.uri(name))
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    def close(self, name):
        del self.versions[name]
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.identifier(name)))

    async def hover(self, name, position):
        found = await self.client.text_document_hover_async(types.HoverParams(self.identifier(name), position))
        return found and found.contents.value

    async def definition(self, name, position):
        return await self.client.text_document_definition_async(types.DefinitionParams(self.identifier(name), position))

    async def hints(self, name, where=EVERYWHERE):
        found = await self.client.text_document_inlay_hint_async(types.InlayHintParams(self.identifier(name), where))
        return [(hint.position.line, hint.position.character, hint.label) for hint in found]

    async def fixes(self, name, where):
        parameters = types.CodeActionParams(self.identifier(name), where, types.CodeActionContext([]))
        return list(await self.client.text_document_code_action_async(parameters))


async def started(capabilities, *options):
    def new_client():
        client = LanguageClient()
        client.answered, client.registered = set(), []
        client.feature(types.CLIENT_REGISTER_CAPABILITY)(lambda asked: client.registered.extend(asked.registrations))
        client.feature(types.WINDOW_SHOW_MESSAGE)(lambda parameters: client.messages.append(parameters.message))

        @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def receive(parameters):
            client.diagnostics[parameters.uri] = list(parameters.diagnostics)
            client.answered.add((parameters.uri, parameters.version))

        return client

    command = [sys.executable, "-m", "ndscript", "lsp", *options]
    client = await ClientServerConfig(command, new_client, {**os.environ, "PYTHONPATH": str(ROOT)}).start()
    client.initialised = await client.initialize_session(types.InitializeParams(capabilities))
    return client


async def stop(client):
    await client.shutdown_session()
    await client.stop()
    assert client._server.returncode == 0


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client():
    client = await started(client_capabilities("visual-studio-code"), "--no-eager", "--library", f"{LIBRARY}:speech")
    yield client
    await stop(client)


@pytest_asyncio.fixture(loop_scope="module")
async def editor(client, tmp_path):
    made = Editor(client, tmp_path / "a földer")
    made.folder.mkdir()
    (made.folder / "helpers.py").write_text(HELPERS)
    yield made
    for name in list(made.versions):
        made.close(name)
    assert client.messages == []


def cursor(text, marked):
    """The position of `$` in the one place where `text` has `marked`."""
    assert text.count(marked.replace("$", "")) == 1
    before = text[: text.index(marked.replace("$", "")) + marked.index("$")].split("\n")
    return types.Position(len(before) - 1, len(before[-1]))


def span(line, start, end):
    return types.Range(types.Position(line, start), types.Position(line, end))


async def test_diagnostics_follow_the_edits(editor):
    assert await editor.open("model.py", MODEL) == []
    editor.change("model.py", "7", span(9, 24, 25))
    (found,) = await editor.diagnostics("model.py")
    assert (found.code, found.severity, found.range) == ("shape-mismatch", 1, span(10, 20, 30))
    assert sorted(related.location.range.start.line for related in found.related_information) == [8, 9]
    editor.change("model.py", MODEL)
    assert await editor.diagnostics("model.py") == []


async def test_closing_clears_the_diagnostics(editor):
    assert len(await editor.open("untitled:One", "def f():\n    return nothing\n")) == 1
    editor.close("untitled:One")
    await editor.until(lambda: not editor.codes("untitled:One"))


async def test_an_unsaved_import_counts_until_it_is_closed(editor):
    await editor.open("model.py", MODEL)
    await editor.open("helpers.py", HELPERS.replace("width: int", "width: str"))
    await editor.until(lambda: "argument-type" in editor.codes("model.py"))
    editor.close("helpers.py")
    await editor.until(lambda: not editor.codes("model.py") and not editor.codes("helpers.py"))


async def test_an_error_in_an_imported_file_is_shown_there(editor):
    await editor.open("model.py", MODEL)
    (editor.folder / "helpers.py").write_text(HELPERS.replace("x * SCALE", "y * SCALE"))
    editor.client.text_document_did_save(types.DidSaveTextDocumentParams(editor.identifier("model.py")))
    await editor.until(lambda: editor.codes("helpers.py") == ["undefined-name"])


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("forward($x:", "x: float32[batch, 8]"),
        ("$weight = torch", "weight: float32[8, 4]"),
        ("x @ wei$ght", "weight: float32[8, 4]"),
        ("x $@ weight", "float32[batch, 4]"),
        ("$rows,", "rows: int (batch)"),
        ("if $bias", "bias: Optional[Tensor]"),
        ("+ bias$", "bias: Tensor"),
        ("$sizes =", "sizes: List[int]"),
        ("for $part", "part: float32[4]"),
        ("box.wid$th", "width: int"),
        ("box.$area", "def Box.area(self: Box) -> int"),
        ("$twice(hidden", "def double(x: Tensor) -> Tensor"),
        ("$twice(hidden", "Twice `x`."),
        ("def $forward", "-> Tuple[Tensor, int, Tensor]"),
        ("F.$relu", "# gives float32[batch, 4]"),
        ("torch.$ones", "aten::ones("),
        ("speech.$smooth", "speech::smooth(Tensor chunk, int width=4) -> Tensor"),
        ("$Box(columns", "class Box"),
    ],
)
async def test_hover_shows_type_and_shape(editor, marked, expected):
    await editor.open("model.py", MODEL)
    assert expected in await editor.hover("model.py", cursor(MODEL, marked))


@pytest.mark.parametrize(
    ("marked", "file", "target"),
    [
        ("x @ $weight", "model.py", "$weight = torch"),
        ("twice($hidden", "model.py", "$hidden = F"),
        ("smooth($x", "model.py", "forward($x:"),
        ("[$x * 2", "model.py", "for $x in"),
        ("$twice(hidden", "helpers.py", "def $double"),
        ("import $Box", "helpers.py", "class $Box"),
        ("$helpers.SCALE", "helpers.py", "$import enum"),
        ("helpers.$SCALE", "helpers.py", "$SCALE = 2"),
        ("box.$area", "helpers.py", "def $area"),
        ("box.$width", "helpers.py", "$self.width = width"),
        ("Side.$LEFT", "helpers.py", "$LEFT"),
        ("speech.$smooth", LIBRARY, "$@speech.operator(dtypes"),
    ],
)
async def test_go_to_definition(editor, marked, file, target):
    await editor.open("model.py", MODEL)
    found = await editor.definition("model.py", cursor(MODEL, marked))
    text = MODEL if file == "model.py" else (editor.folder / file).read_text()
    assert (found.uri, found.range.start) == ((editor.folder / file).as_uri(), cursor(text, target))


async def test_what_is_built_in_or_nothing_has_no_answer(editor):
    await editor.open("model.py", MODEL)
    for position in (cursor(MODEL, "F.$relu"), types.Position(1, 0), types.Position(999, 999)):
        assert await editor.definition("model.py", position) is None
    assert await editor.hover("model.py", types.Position(999, 999)) is None


async def test_hints_show_the_shapes_of_assigned_names(editor):
    await editor.open("model.py", MODEL)
    assert await editor.hints("model.py", types.Range(types.Position(8, 0), types.Position(11, 9))) == [
        (9, 10, ": float32[8, 4]"),
        (10, 10, ": float32[batch, 4]"),
        (11, 8, ": int (batch)"),
    ]


async def test_a_quick_fix_mends_the_error(editor):
    (found,) = await editor.open("area.py", "def area(width: int):\n    return width * widht\n")
    assert await editor.fixes("area.py", span(0, 0, 1)) == []
    (fix,) = await editor.fixes("area.py", found.range)
    (edit,) = fix.edit.changes[editor.uri("area.py")]
    assert (fix.title, fix.kind) == ("Replace `widht` with `width`", "quickfix")
    editor.change("area.py", edit.new_text, edit.range)
    assert await editor.diagnostics("area.py") == []


@pytest.mark.parametrize(
    "typed", ["    y = hidden.", "    y = torch.cat([hidden,", "    if hidden", "    y = 'abc", "  y"]
)
async def test_a_line_that_is_being_typed_hides_nothing_else(editor, typed):
    text = MODEL.replace("    box = ", f"{typed}\n    box = ") + "\n\ndef other():\n    return nothing\n"
    assert [found.code for found in await editor.open("model.py", text)] == ["syntax-error", "undefined-name"]
    assert "float32[8, 4]" in await editor.hover("model.py", cursor(text, "x @ $weight"))
    assert (9, 10, ": float32[8, 4]") in await editor.hints("model.py")


async def test_every_prefix_of_a_file_is_survived(editor):
    await editor.open("model.py", "")
    for length in range(0, len(MODEL), 3):
        editor.change("model.py", MODEL[:length])
        end = cursor(MODEL[:length] + "\0", "$\0")
        await asyncio.gather(
            editor.hover("model.py", end), editor.definition("model.py", end), editor.hints("model.py")
        )
    editor.change("model.py", MODEL)
    assert await editor.diagnostics("model.py") == []


async def test_the_projects_settings_hold(editor):
    settings = editor.folder / "pyproject.toml"
    settings.write_text('[tool.ndscript]\nexclude = ["host.py"]\nignore = ["undefined-name"]\n')
    text = "def f() -> int:\n    print(nothing)\n    return 'a'\n"
    assert await editor.open("host.py", text) == []
    assert [found.code for found in await editor.open("script.py", text)] == ["return-type"]
    settings.write_text("[tool.ndscript]\nwrong = 1\n")
    for _ in range(2):
        editor.change("script.py", text)
        await editor.diagnostics("script.py")
    assert "no setting `wrong`" in editor.client.messages.pop()


@pytest.mark.parametrize(("encoding", "extra"), [("utf-8", 4), ("utf-16", 1), ("utf-32", 0)])
async def test_columns_are_counted_in_the_agreed_encoding(tmp_path, encoding, extra):
    general = types.GeneralClientCapabilities(position_encodings=[encoding])
    editor = Editor(await started(types.ClientCapabilities(general=general)), tmp_path)
    try:
        assert editor.client.initialised.capabilities.position_encoding == encoding
        # Neither a form feed nor U+2028 ends a line.
        text = "\ufeff# a\x0cb\u2028c\r\ndef f(size: int):\r\n\treturn 'é😀', sise\r\n"
        (found,) = await editor.open("wide.py", text)
        assert found.range == span(2, 14 + extra, 18 + extra)
        editor.change("wide.py", "z", span(2, 16 + extra, 17 + extra))
        assert await editor.diagnostics("wide.py") == []
        assert "size: int" in await editor.hover("wide.py", types.Position(2, 14 + extra))
        assert "size" not in await editor.hover("wide.py", types.Position(2, 13 + extra))
    finally:
        await stop(editor.client)


NET = """from typing import Annotated
from torch import Tensor, nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 5)

    def forward(self, x: Annotated[Tensor, "[batch, 3, 32, 32]"]):
        features = self.conv(x)
        return features.flatten(1)
"""


async def test_shapes_inside_forward(editor):
    await editor.open("net.py", NET)
    assert "[batch, 8, 28, 28]" in await editor.hover("net.py", cursor(NET, "return $features"))
    assert any("[batch, 8, 28, 28]" in label for _, _, label in await editor.hints("net.py"))


PROGRAM = """\
import torch

from sizes import WIDTH


def train(loader, **options):
    weight = torch.ones(WIDTH, 4)
    for batch in loader:
        print(open(batch).read(), math.pi)
    hidden = torch.ones(2, 8) @ weight
    return hidden


@torch.jit.script
def scripted(x: int) -> int:
    return x
"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def default_client():
    watching = types.DidChangeWatchedFilesClientCapabilities(dynamic_registration=True)
    hover = types.HoverClientCapabilities(content_format=[types.MarkupKind.PlainText, types.MarkupKind.Markdown])
    client = await started(
        types.ClientCapabilities(
            types.WorkspaceClientCapabilities(did_change_watched_files=watching),
            types.TextDocumentClientCapabilities(hover=hover),
        )
    )
    yield client
    await stop(client)


@pytest_asyncio.fixture(loop_scope="module")
async def plain(default_client, tmp_path):
    """A server without options, for a client that watches files and prefers plain text."""
    made = Editor(default_client, tmp_path)
    (tmp_path / "sizes.py").write_text("WIDTH = 8\n")
    yield made
    for name in list(made.versions):
        made.close(name)
    assert default_client.messages == []


def write(editor, name, text):
    kind = types.FileChangeType.Changed if (editor.folder / name).exists() else types.FileChangeType.Created
    (editor.folder / name).write_text(text)
    changes = [types.FileEvent(editor.uri(name), kind)]
    editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams(changes))


async def test_ordinary_code_is_eager_by_default_and_has_its_shapes_shown(plain):
    assert await plain.open("train.py", PROGRAM) == []
    assert await plain.hover("train.py", cursor(PROGRAM, "return $hidden")) == "hidden: float32[2, 4]"
    assert await plain.hover("train.py", cursor(PROGRAM, "in $loader")) is None
    assert await plain.hover("train.py", cursor(PROGRAM, "def $train")) == "def train(loader, **options)"
    assert await plain.hints("train.py") == [(6, 10, ": float32[8, 4]"), (9, 10, ": float32[2, 4]")]
    plain.change("train.py", PROGRAM.replace("return x", "return 'x'").replace("return hidden", "return hiden"))
    assert [found.code for found in await plain.diagnostics("train.py")] == ["undefined-name", "return-type"]
    await plain.open("net.py", NET)
    assert "[batch, 8, 28, 28]" in await plain.hover("net.py", cursor(NET, "return $features"))


async def test_in_eager_mode_a_syntax_error_hides_only_its_own_definition(plain):
    text = "def typed():\n    return (\n\ndef other():\n    return typed(), nothing\n"
    assert [found.code for found in await plain.open("typed.py", text)] == ["syntax-error", "undefined-name"]


@pytest.mark.parametrize(
    ("setting", "codes"),
    [("", []), ("eager = true", ["undefined-name"]), ("eager = false", ["return-type"]), ("decorated-only = true", [])],
)
async def test_settings_choose_the_mode(plain, setting, codes):
    (plain.folder / "pyproject.toml").write_text(f"[tool.ndscript]\n{setting}\n")
    assert [found.code for found in await plain.open("mode.py", "def f() -> str:\n    return math.pi\n")] == codes


async def test_watched_files_leave_no_stale_error(plain):
    await plain.until(lambda: plain.client.registered)
    (registration,) = plain.client.registered
    assert registration.method == "workspace/didChangeWatchedFiles"
    assert [each["globPattern"] for each in registration.register_options["watchers"]] == [
        "**/*.py",
        "**/pyproject.toml",
    ]
    text = "import torch\nfrom later import WIDTH\n\ntorch.ones(2, 8) @ torch.ones(WIDTH, 4)\n"
    assert await plain.open("watched.py", text) == []
    for name, content, codes in [
        ("later.py", "WIDTH = 7\n", ["certain-failure"]),
        ("later.py", "WIDTH = 8\n", []),
        ("later.py", "WIDTH = 9\n", ["certain-failure"]),
        ("pyproject.toml", '[tool.ndscript]\nignore = ["certain-failure"]\n', []),
    ]:
        write(plain, name, content)
        await plain.until(lambda codes=codes: plain.codes("watched.py") == codes)


async def test_a_client_that_prefers_markdown_gets_it(editor):
    await editor.open("model.py", MODEL)
    assert await editor.hover("model.py", cursor(MODEL, "$sizes =")) == "```python\nsizes: List[int]\n```"

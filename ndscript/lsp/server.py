"""The protocol: the open files, when they are checked, and our answers in the client's terms.

All runs on one thread. An edit is checked after a short pause, in which further edits can arrive; a question about a
file has it checked at once. Each check is of a whole file, with the open files in place of those on disk.
"""

import asyncio
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol, lsp_method
from pygls.uris import to_fs_path

from ndscript import __version__
from ndscript.frontend.diagnostics import Diagnostic, shown_labels
from ndscript.frontend.modules.index import Module
from ndscript.frontend.source import MAX_SOURCE_BYTES, Source, Span
from ndscript.lsp.analysis import Analysis, Policy, reuse_syntax
from ndscript.lsp.definitions import definition_at
from ndscript.lsp.descriptions import description_at, shape_hints
from ndscript.lsp.positions import BYTE_ORDER_MARK, Positions
from ndscript.typesys.errors import Error
from ndscript.unit import module_of

_PAUSE_SECONDS = 0.01
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


class _Document:
    """One version of an open file."""

    def __init__(self, uri: str, text: str, version: int, before: "_Document | None" = None) -> None:
        self.uri, self.text, self.version = uri, text, version
        filename = to_fs_path(uri)
        self.name, self.path = filename or uri, Path(filename).resolve() if filename else None
        self.is_stale = True
        self.analysis: Analysis | None = None
        self._module: Module | None = None
        self._earlier: Module | None = before._module or before._earlier if before else None

    @property
    def module(self) -> Module:
        if self._module is None:
            self._module = module_of(self.text, self.name)
            self._module.path = self.path  # Its imports are followed even before it is first saved.
            if self._earlier:
                reuse_syntax(self._module, self._earlier, may_move=True)
                self._earlier = None
        return self._module


class _Protocol(LanguageServerProtocol):
    @lsp_method(types.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(self, parameters: types.DidChangeTextDocumentParams) -> None:
        """pygls would first apply the edit to a copy of its own, and bend its positions to fit that."""
        self.fm.features[types.TEXT_DOCUMENT_DID_CHANGE](parameters)


class Server(LanguageServer):
    def __init__(self, policy_for: Callable[[str], Policy]) -> None:
        super().__init__("ndscript", __version__, protocol_cls=_Protocol)
        self._policy_for = policy_for
        self._documents: dict[str, _Document] = {}
        self._positions = Positions()
        self._published: dict[str, list[types.Diagnostic]] = {}
        self._unanswered: set[str] = set()  # A new version gets its diagnostics even if they are the same.
        self._complaints: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None
        self.was_shut_down = False
        quick_fixes = types.CodeActionOptions(code_action_kinds=[types.CodeActionKind.QuickFix])
        self._handle(types.INITIALIZE, self._initialise)
        self._handle(types.SHUTDOWN, self._shut_down)
        self._handle(types.TEXT_DOCUMENT_DID_OPEN, self._opened)
        self._handle(types.TEXT_DOCUMENT_DID_CHANGE, self._changed)
        self._handle(types.TEXT_DOCUMENT_DID_CLOSE, self._closed)
        self._handle(types.TEXT_DOCUMENT_DID_SAVE, self._disk_changed)
        self._handle(types.WORKSPACE_DID_CHANGE_WATCHED_FILES, self._disk_changed)
        self._handle(types.TEXT_DOCUMENT_HOVER, self._hover)
        self._handle(types.TEXT_DOCUMENT_DEFINITION, self._definition)
        self._handle(types.TEXT_DOCUMENT_INLAY_HINT, self._hints)
        self._handle(types.TEXT_DOCUMENT_CODE_ACTION, self._fixes, quick_fixes)

    def _handle(self, method: str, handler: Callable[..., object], options: object = None) -> None:
        self.feature(method, options)(lambda parameters: handler(parameters))  # pygls sets attributes on a handler.

    def _initialise(self, parameters: types.InitializeParams) -> None:
        self._positions = Positions(self.workspace.position_encoding or "utf-16")

    def _shut_down(self, parameters: None) -> None:
        self.was_shut_down = True

    def _opened(self, parameters: types.DidOpenTextDocumentParams) -> None:
        opened = parameters.text_document
        self._replace(opened.uri, _Document(opened.uri, opened.text, opened.version))

    def _changed(self, parameters: types.DidChangeTextDocumentParams) -> None:
        uri = parameters.text_document.uri
        if uri in self._documents:
            text = self._documents[uri].text
            for change in parameters.content_changes:
                text = self._positions.edited(text, change)
            self._replace(uri, _Document(uri, text, parameters.text_document.version, self._documents[uri]))

    def _closed(self, parameters: types.DidCloseTextDocumentParams) -> None:
        self._replace(parameters.text_document.uri, None)

    def _disk_changed(self, parameters: object) -> None:
        for document in self._documents.values():
            document.is_stale = True
        self._check_soon()

    def _replace(self, uri: str, new: _Document | None) -> None:
        """The file that was edited last comes last, and is checked first."""
        changed = self._documents.pop(uri, new)
        for other in self._documents.values():
            if changed and other.analysis and other.analysis.session.loader.has_read(changed.path):
                other.is_stale = True
        if new:
            self._documents[uri] = new
            self._unanswered.add(uri)
        self._check_soon()

    def _check_soon(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self._check_next)

    def _check_next(self) -> None:
        stale = [document for document in self._documents.values() if document.is_stale]
        if stale:
            self._analysis(stale[-1].uri)
        else:
            self._publish()  # A file may have been closed.
        if stale[:-1]:
            self._check_soon()

    def _analysis(self, uri: str) -> Analysis | None:
        document = self._documents.get(uri)
        if document and document.is_stale:
            document.is_stale, document.analysis = False, None
            try:
                policy = self._policy_for(document.name)
                if not policy.excluded:
                    document.analysis = Analysis(document.module, policy, dict(self._open_modules()))
            except Error as error:
                self._complain(f"cannot check {document.name}: {error}")
            except Exception as error:  # A fault of ours in one version must not end the session.
                self._complain(f"cannot check {document.name}: internal error ({type(error).__name__}: {error})")
            self._publish()
        return document.analysis if document else None

    def _open_modules(self) -> Iterator[tuple[Path, Module]]:
        for document in self._documents.values():
            if document.path and len(document.text) <= MAX_SOURCE_BYTES:
                yield document.path, document.module

    def _complain(self, message: str) -> None:
        """Once, and not at each key."""
        if message not in self._complaints:
            self._complaints.add(message)
            self.window_show_message(types.ShowMessageParams(types.MessageType.Error, f"ndscript {message}"))

    def _publish(self) -> None:
        """A file shows what any open file has found in it, so an error in an imported file is seen too."""
        current = [document for document in self._documents.values() if not document.is_stale]
        found: dict[str, dict[object, Diagnostic]] = {document.uri: {} for document in current}
        for document in current:
            for item in document.analysis.diagnostics if document.analysis else ():
                key = (item.line, item.column, item.code, item.message)
                found.setdefault(self._uri(item.span.source), {})[key] = item
        for uri in [*found, *(self._published.keys() - found.keys())]:
            opened = self._documents.get(uri)
            listed = [self._diagnostic(item) for item in found.get(uri, {}).values()]
            if not (opened and opened.is_stale) and (uri in self._unanswered or listed != self._published.get(uri)):
                self._unanswered.discard(uri)
                self._published[uri] = listed
                version = opened.version if opened else None
                self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, listed, version))

    def _open_as(self, source: Source) -> _Document | None:
        return next((document for document in self._documents.values() if document.name == source.name), None)

    def _uri(self, source: Source) -> str:
        document = self._open_as(source)
        return document.uri if document else Path(source.name).absolute().as_uri()

    def _range(self, span: Span) -> types.Range:
        document = self._open_as(span.source)
        return self._positions.range(span, bool(document and document.text.startswith(BYTE_ORDER_MARK)))

    def _location(self, span: Span) -> types.Location:
        return types.Location(self._uri(span.source), self._range(span))

    def _diagnostic(self, item: Diagnostic) -> types.Diagnostic:
        related = [types.DiagnosticRelatedInformation(self._location(at), text) for at, text in shown_labels(item)]
        return types.Diagnostic(
            self._range(item.span),
            f"{item.message}\nhelp: {item.help}" if item.help else item.message,
            severity=_SEVERITIES[item.severity],
            code=item.code,
            source="ndscript",
            related_information=related or None,
        )

    def _place(self, uri: str, position: types.Position) -> tuple[int, int]:
        return self._positions.place(self._documents[uri].text, position)

    def _hover(self, parameters: types.HoverParams) -> types.Hover | None:
        uri = parameters.text_document.uri
        analysis = self._analysis(uri)
        found = analysis and description_at(analysis.navigable, self._place(uri, parameters.position))
        if not found:
            return None
        # A docstring is the user's text, and no Markdown of ours.
        parts = [_fenced(found.code, "python"), *([_fenced(found.prose, "text")] if found.prose else [])]
        return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, "\n".join(parts)), self._range(found.span))

    def _definition(self, parameters: types.DefinitionParams) -> types.Location | None:
        uri = parameters.text_document.uri
        analysis = self._analysis(uri)
        found = analysis and definition_at(analysis.navigable, self._place(uri, parameters.position))
        return self._location(found) if found else None

    def _hints(self, parameters: types.InlayHintParams) -> list[types.InlayHint]:
        analysis, lines = self._analysis(parameters.text_document.uri), parameters.range
        found = shape_hints(analysis.navigable, lines.start.line + 1, lines.end.line + 1) if analysis else ()
        hints = [types.InlayHint(self._range(span).end, f": {text}", types.InlayHintKind.Type) for span, text in found]
        return sorted((hint for hint in hints if lines.start <= hint.position <= lines.end), key=lambda it: it.position)

    def _fixes(self, parameters: types.CodeActionParams) -> list[types.CodeAction]:
        uri, asked, only = parameters.text_document.uri, parameters.range, parameters.context.only
        analysis = self._analysis(uri) if not only or types.CodeActionKind.QuickFix in only else None
        actions = []
        for item in analysis.diagnostics if analysis else ():
            if not item.edit or self._uri(item.span.source) != uri:
                continue
            shown, edit = self._diagnostic(item), types.TextEdit(self._range(item.edit.span), item.edit.text)
            if any(place.start <= asked.end and asked.start <= place.end for place in (shown.range, edit.range)):
                old = item.edit.span.text
                actions.append(
                    types.CodeAction(
                        f"Replace `{old}` with `{edit.new_text}`" if old else f"Insert `{edit.new_text}`",
                        kind=types.CodeActionKind.QuickFix,
                        diagnostics=[shown],
                        is_preferred=True,
                        edit=types.WorkspaceEdit(changes={self._uri(item.edit.span.source): [edit]}),
                    )
                )
        return actions


def _fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"

"""The protocol: the open files, when they are checked, and our answers in the client's terms.

All runs on one thread. An edit is checked after a short pause, in which further edits can arrive; a question about a
file has it checked at once. The open files count in place of those on disk.
"""

import asyncio
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol, lsp_method

from ndscript import __version__
from ndscript.frontend.diagnostics import Diagnostic, shown_labels
from ndscript.frontend.modules.index import Module
from ndscript.frontend.source import MAX_SOURCE_BYTES, Source, Span
from ndscript.lsp.analysis import Analysis, Place
from ndscript.lsp.checking import Policy
from ndscript.lsp.definitions import definition_at
from ndscript.lsp.descriptions import Description, description_at
from ndscript.lsp.documents import Document
from ndscript.lsp.positions import BYTE_ORDER_MARK, Positions
from ndscript.typesys.errors import Error

_T = TypeVar("_T")
_PAUSE_SECONDS = 0.01
_WATCHED = ("**/*.py", "**/pyproject.toml")
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


class _Protocol(LanguageServerProtocol):
    @lsp_method(types.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(self, parameters: types.DidChangeTextDocumentParams) -> None:
        """pygls would first apply the edit to a copy of its own, and bend its positions to fit that."""
        self.fm.features[types.TEXT_DOCUMENT_DID_CHANGE](parameters)


class Server(LanguageServer):
    def __init__(self, policy_for: Callable[[str], Policy]) -> None:
        super().__init__("ndscript", __version__, protocol_cls=_Protocol)
        self._policy_for = policy_for
        self._documents: dict[str, Document] = {}
        self._positions = Positions()
        self._published: dict[str, list[types.Diagnostic]] = {}
        self._unanswered: set[str] = set()  # A new version gets its diagnostics even if they are the same.
        self._complaints: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._wants_markdown = self._can_watch = self.was_shut_down = False
        quick_fixes = types.CodeActionOptions(code_action_kinds=[types.CodeActionKind.QuickFix])
        self._handle(types.INITIALIZE, self._initialise)
        self._handle(types.INITIALIZED, self._watch_files)
        self._handle(types.SHUTDOWN, self._shut_down)
        self._handle(types.TEXT_DOCUMENT_DID_OPEN, self._opened)
        self._handle(types.TEXT_DOCUMENT_DID_CHANGE, self._changed)
        self._handle(types.TEXT_DOCUMENT_DID_CLOSE, self._closed)
        self._handle(types.TEXT_DOCUMENT_DID_SAVE, self._saved)
        self._handle(types.WORKSPACE_DID_CHANGE_WATCHED_FILES, self._files_changed)
        self._handle(types.TEXT_DOCUMENT_HOVER, self._hover)
        self._handle(types.TEXT_DOCUMENT_DEFINITION, self._definition)
        self._handle(types.TEXT_DOCUMENT_INLAY_HINT, self._hints)
        self._handle(types.TEXT_DOCUMENT_CODE_ACTION, self._fixes, quick_fixes)

    def _handle(self, method: str, handler: Callable[..., object], options: object = None) -> None:
        self.feature(method, options)(lambda parameters: handler(parameters))  # pygls sets attributes on a handler.

    def _initialise(self, parameters: types.InitializeParams) -> None:
        self._positions = Positions(self.workspace.position_encoding or "utf-16")
        texts, workspace = parameters.capabilities.text_document, parameters.capabilities.workspace
        formats = texts.hover.content_format if texts and texts.hover else None  # The one that it prefers is first.
        self._wants_markdown = bool(formats and formats[0] == types.MarkupKind.Markdown)
        watching = workspace.did_change_watched_files if workspace else None
        self._can_watch = bool(watching and watching.dynamic_registration)

    def _watch_files(self, parameters: types.InitializedParams) -> None:
        if self._can_watch:
            options = types.DidChangeWatchedFilesRegistrationOptions([*map(types.FileSystemWatcher, _WATCHED)])
            watching = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
            self.client_register_capability(types.RegistrationParams([watching]))

    def _shut_down(self, parameters: None) -> None:
        self.was_shut_down = True

    def _opened(self, parameters: types.DidOpenTextDocumentParams) -> None:
        opened = parameters.text_document
        self._replace(opened.uri, Document(opened.uri, opened.text, opened.version))

    def _changed(self, parameters: types.DidChangeTextDocumentParams) -> None:
        uri = parameters.text_document.uri
        if uri in self._documents:
            text = self._documents[uri].text
            for change in parameters.content_changes:
                text = self._positions.edited(text, change)
            self._replace(uri, Document(uri, text, parameters.text_document.version, self._documents[uri]))

    def _closed(self, parameters: types.DidCloseTextDocumentParams) -> None:
        self._replace(parameters.text_document.uri, None)

    def _saved(self, parameters: types.DidSaveTextDocumentParams) -> None:
        self._disk_changed(has_new_files=not self._can_watch)

    def _files_changed(self, parameters: types.DidChangeWatchedFilesParams) -> None:
        self._disk_changed(any(change.type != types.FileChangeType.Changed for change in parameters.changes))

    def _disk_changed(self, has_new_files: bool) -> None:
        """A check sees by itself that an import or a setting has changed, but not that an import means another file."""
        for document in self._documents.values():
            document.forget()
            if has_new_files:
                document.last_check = None
        self._check_soon()

    def _replace(self, uri: str, new: Document | None) -> None:
        """The file that was edited last comes last, and is checked first."""
        changed = self._documents.pop(uri, new)
        for other in self._documents.values():
            other.note_change(changed.path if changed else None)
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
            self._checked(stale[-1].uri)
        else:
            self._publish()  # A file may have been closed.
        if stale[:-1]:
            self._check_soon()

    def _checked(self, uri: str) -> Document | None:
        document = self._documents.get(uri)
        if document and document.is_stale:
            document.is_stale = False
            try:
                policy = self._policy_for(document.name)
                if not policy.excluded:
                    document.check(policy, self._open_modules())
            except Error as error:
                self._complain(f"cannot check {document.name}: {error}")
            except Exception as error:  # A fault of ours in one version must not end the session.
                self._complain(f"cannot check {document.name}: internal error ({type(error).__name__}: {error})")
            self._publish()
        return document

    def _open_modules(self) -> dict[Path, Module]:
        documents = self._documents.values()
        return {each.path: each.module for each in documents if each.path and len(each.text) <= MAX_SOURCE_BYTES}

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
            for item in document.diagnostics:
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

    def _open_as(self, source: Source) -> Document | None:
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

    def _answer(self, question: Callable[[Analysis, Place], _T], uri: str, position: types.Position) -> _T | None:
        if (document := self._checked(uri)) is None:
            return None
        place = self._positions.place(document.text, position)
        analysis = document.analysis_at(place[0], self._open_modules())
        return question(analysis, place) if analysis else None

    def _hover(self, parameters: types.HoverParams) -> types.Hover | None:
        found = self._answer(description_at, parameters.text_document.uri, parameters.position)
        return types.Hover(_markup(found, self._wants_markdown), self._range(found.span)) if found else None

    def _definition(self, parameters: types.DefinitionParams) -> types.Location | None:
        found = self._answer(definition_at, parameters.text_document.uri, parameters.position)
        return self._location(found) if found else None

    def _hints(self, parameters: types.InlayHintParams) -> list[types.InlayHint]:
        document, lines = self._checked(parameters.text_document.uri), parameters.range
        found = document.hints(lines.start.line + 1, lines.end.line + 1, self._open_modules()) if document else ()
        hints = [types.InlayHint(self._range(span).end, f": {text}", types.InlayHintKind.Type) for span, text in found]
        return sorted((hint for hint in hints if lines.start <= hint.position <= lines.end), key=lambda it: it.position)

    def _fixes(self, parameters: types.CodeActionParams) -> list[types.CodeAction]:
        uri, asked, only = parameters.text_document.uri, parameters.range, parameters.context.only
        document = self._checked(uri) if not only or types.CodeActionKind.QuickFix in only else None
        actions = []
        for item in document.diagnostics if document else ():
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


def _markup(found: Description, as_markdown: bool) -> types.MarkupContent:
    if not as_markdown:
        return types.MarkupContent(types.MarkupKind.PlainText, f"{found.code}\n\n{found.prose}".rstrip())
    # A docstring is the user's text, and no Markdown of ours.
    parts = [_fenced(found.code, "python"), *([_fenced(found.prose, "text")] if found.prose else [])]
    return types.MarkupContent(types.MarkupKind.Markdown, "\n".join(parts))


def _fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"

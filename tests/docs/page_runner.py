"""Runs the examples of one Markdown page, in the current folder: `python page_runner.py PAGE`.

The words after a block's opening fence say what to do with it:

    python          execute it; the blocks of a page share a namespace
    text output     compare it with what the last `python` block printed
    pycon           run it as a doctest
    python script   check it; exactly the lines marked `# error: CODE` or `# warning: CODE` get diagnostics
    title="NAME"    write it to that file
    console         run each `$ command`, and compare its output with the lines that follow
    requires=NAME   skip it where that module or command is not installed

In expected output, `...` stands for any text. Blocks of other kinds are not run.
"""

import contextlib
import doctest
import importlib.util
import io
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import types
from pathlib import Path

import ndscript

FENCED = re.compile(r"^( *)(`{3,})([^`\n]*)\n(.*?)^\1\2$", re.MULTILINE | re.DOTALL)
MARK = re.compile(r"# (error|warning): ([a-z-]+(?:, [a-z-]+)*)")
COMMANDS = 'python() { "$0" "$@"; }; ndscript() { python -m ndscript "$@"; }'


def compare(expected, actual, where):
    expected, actual = (re.sub(r"(?m) +$", "", text).strip("\n") + "\n" for text in (expected, actual))
    if not doctest.OutputChecker().check_output(expected, actual, doctest.ELLIPSIS):
        sys.exit(f"{where}\n---- the page says\n{expected}---- but it gives\n{actual}")


def run_python(code, line, namespace):
    file = Path(f".block_{line}.py").resolve()  # `@ndscript.script` reads its function from a file.
    file.write_text(code, encoding="utf-8")
    namespace["__file__"] = str(file)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(code, file, "exec"), namespace)
    return printed.getvalue()


def run_doctest(text, page, line, namespace):
    test = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), line)
    test.globs = namespace
    if doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, clear_globs=False).failed:
        sys.exit(1)


def check_script(code, name, where):
    marked = {
        (number, mark[1], each)
        for number, line in enumerate(code.split("\n"), 1)
        for mark in MARK.finditer(line)
        for each in mark[2].split(", ")
    }
    found = ndscript.check(code, name)
    if {(each.line, each.severity, each.code) for each in found} != marked:
        sys.exit(f"{where}\nmarked: {sorted(marked)}\nfound: {found}")


def run_console(text, where):
    status = 0
    for command, expected in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
        shell = ["bash", "-c", f"{COMMANDS}; exec 2>&1; (exit {status}); {command}", sys.executable]
        done = subprocess.run(shell, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, encoding="utf-8")
        compare(expected, done.stdout, f"{where}: {command}")
        status = done.returncode


def run_page(page):
    text = page.read_text(encoding="utf-8")
    module = sys.modules["page"] = types.ModuleType("page")
    printed = ""
    for block in FENCED.finditer(text):
        language, *words = shlex.split(block[3]) or [""]
        options = dict(word.partition("=")[::2] for word in words)
        body, line = textwrap.dedent(block[4]), text.count("\n", 0, block.start()) + 1
        where = f"{page}:{line}"
        if "requires" in options and not (
            importlib.util.find_spec(options["requires"]) or shutil.which(options["requires"])
        ):
            continue
        if "title" in options:
            Path(options["title"]).parent.mkdir(parents=True, exist_ok=True)
            Path(options["title"]).write_text(body, encoding="utf-8")
        if "script" in options:
            check_script(body, options.get("title", "<script>"), where)
        elif "output" in options:
            compare(body, printed, where)
        elif language == "python" and "title" not in options:
            printed = run_python(body, line, vars(module))
        elif language == "pycon":
            run_doctest(body, page, line, vars(module))
        elif language == "console":
            run_console(body, where)


if __name__ == "__main__":
    sys.path.insert(0, str(Path.cwd()))
    run_page(Path(sys.argv[1]))

import re
from pathlib import Path

import ndscript

PACKAGE = Path(ndscript.__file__).parent
CODE = re.compile(r'(?:report|Diagnostic|Refusal|Missing)\(\s*"([a-z]+(?:-[a-z]+)*)",')


def test_every_code_is_explained():
    explained = set(re.findall(r"^## (\S+)$", (PACKAGE / "frontend/explanations.md").read_text("utf-8"), re.MULTILINE))
    sources = [path for folder in ("frontend", "runtime") for path in (PACKAGE / folder).rglob("*.py")]
    reported = {code for path in sources for code in CODE.findall(path.read_text("utf-8"))}
    assert len(reported) > 25
    assert reported <= explained

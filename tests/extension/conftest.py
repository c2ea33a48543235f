import textwrap

import pytest

import ndscript


@pytest.fixture
def library():
    return ndscript.Library("lab")


@pytest.fixture
def compiled(library):
    return lambda source, **options: ndscript.compile(textwrap.dedent(source), libraries=[library], **options)


@pytest.fixture
def codes(library):
    return lambda source: [found.code for found in ndscript.check(textwrap.dedent(source), libraries=[library])]

import pytest

pytest.importorskip("llvmlite")


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch):
    monkeypatch.setenv("NDSCRIPT_CACHE", "")
    monkeypatch.delenv("NDSCRIPT_NATIVE", raising=False)
    monkeypatch.delenv("NDSCRIPT_OPTIMIZE", raising=False)

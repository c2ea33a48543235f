import pytest


@pytest.fixture(params=["0", "always"], ids=["plain", "optimised"])
def either_tier(request, monkeypatch):
    monkeypatch.setenv("NDSCRIPT_OPTIMIZE", request.param)

"""The devices that a host may name. There is one."""

import re
from collections.abc import Mapping

from ndscript.runtime.errors import ArgumentError


def require_cpu(device: object, title: str) -> None:
    """A `torch.device` is known by its text, so that torch need not be imported."""
    if device is not None and not re.fullmatch(r"cpu(:0)?", str(device)):
        shown = f"`{device}`" if isinstance(device, str | int) or hasattr(device, "index") else repr(device)
        raise ArgumentError(f'ndscript runs only on the CPU: {title} takes "cpu", not {shown[:80]}')


def require_cpu_location(location: object) -> None:
    for device in location.values() if isinstance(location, Mapping) else [location]:
        require_cpu(device, "`map_location`")

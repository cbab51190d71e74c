"""NeuroMANCER pins plum 1.7.3, which reads a union of types from its printed name. Python 3.14 changed that name."""

import sys
from importlib import import_module
from types import UnionType
from typing import Any


def mend() -> None:
    """Make NeuroMANCER importable. This must come before its import."""
    plum = import_module("plum.type")
    unmended = plum.ptype
    if sys.version_info < (3, 14) or unmended.__module__ == __name__:
        return

    def ptype(hint: Any) -> Any:
        return plum.Union(*map(ptype, hint.__args__)) if isinstance(hint, UnionType) else unmended(hint)

    for name in ("type", "function", "promotion", "signature"):
        vars(import_module(f"plum.{name}"))["ptype"] = ptype

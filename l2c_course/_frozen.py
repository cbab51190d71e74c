"""Objects that cannot be changed once they are made."""

from abc import ABCMeta
from typing import Any


class _FreezesWhenMade(ABCMeta):
    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        made = super().__call__(*arguments, **keywords)
        made._frozen = True
        return made


class Frozen(metaclass=_FreezesWhenMade):
    """Solvers, policies and saved files all hold things derived from a problem, which an assignment would not reach."""

    _frozen = False

    def __setattr__(self, name: str, value: Any) -> None:
        if self._frozen and not name.startswith("_"):
            raise AttributeError(
                f"A {type(self).__name__} cannot be changed once it is made. Make another: problem.replace({name}=...)."
            )
        super().__setattr__(name, value)

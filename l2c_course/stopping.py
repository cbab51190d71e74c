"""Ctrl-C and Jupyter's stop button: they always stop, and a stopped training can be picked up."""

import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_unfinished: Any = None


@contextmanager
def honoured() -> Iterator[None]:
    """Raise KeyboardInterrupt at the end of the block if a stop was asked for inside it.

    CasADi, NeuroMANCER's Trainer and ipywidgets each catch a stop and carry on, as if they had finished.
    """
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    stops: list[KeyboardInterrupt] = []

    def note(number: int, frame: FrameType | None) -> None:
        try:
            usual(number, frame)
        except KeyboardInterrupt as stop:
            stops.append(stop)
            raise

    try:
        signal.signal(signal.SIGINT, note)
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if stops:
            raise stops[0] from None


def keep(model: Any) -> None:
    global _unfinished
    _unfinished = model


def unfinished() -> Any:
    """The policy or network whose training was stopped last, with its best weights until then."""
    if _unfinished is None:
        raise LookupError("No training has been stopped since Python started.")
    return _unfinished


def warn_if_unfinished(controller: Any) -> None:
    history = getattr(controller, "history", None)
    if getattr(history, "interrupted", False):
        warnings.warn("This policy is unfinished: its training was stopped.", stacklevel=3)

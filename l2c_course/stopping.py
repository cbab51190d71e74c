"""Ctrl-C and Jupyter's stop button: they always stop, and a stopped training can be picked up."""

import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from types import FrameType
from typing import Any, TypeVar

Result = TypeVar("Result")

_unfinished: Any = None
_stops: list[KeyboardInterrupt] = []  # Those that were raised inside the outermost `honoured` block.
_watching = False


@contextmanager
def honoured() -> Iterator[None]:
    """Raise KeyboardInterrupt at the end of the block, or at the next `check`, if a stop came inside it.

    CasADi, NeuroMANCER's Trainer and ipywidgets each catch a stop and carry on, as if they had finished. So does
    Python itself, if the stop falls into a finaliser.
    """
    global _watching
    usual = None if _watching or not _in_main_thread() else signal.getsignal(signal.SIGINT)
    if not callable(usual):
        try:
            yield
        finally:
            check()
        return

    def note(number: int, frame: FrameType | None) -> None:
        try:
            usual(number, frame)
        except KeyboardInterrupt as stop:
            _stops.append(stop)
            raise

    try:
        _watching = True
        signal.signal(signal.SIGINT, note)
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        _watching = False
        try:
            check()
        finally:
            _stops.clear()


def check() -> None:
    if _stops and _in_main_thread():
        raise _stops[0] from None


def in_background(work: Callable[[], Result]) -> Result:
    """`work()`, for one long call of a library that never looks for a stop. After a stop it ends unheeded."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not wait([outcome], timeout=0.1).done:  # On Windows a stop does not end a wait.
        check()
    return outcome.result()


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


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


def warn_if_unfit(controller: Any) -> None:
    """For a policy that leaves Python, or comes back, where no report shows what it does."""
    if trouble := getattr(getattr(controller, "history", None), "trouble", ""):
        warnings.warn(f"This policy's training did not succeed. {trouble}", stacklevel=3)

"""How an answer to an exercise is judged."""

import linecache
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from types import FrameType
from typing import Any, Literal

from .checking import Answer, Exercise, OnPaper, Question, Wrong, find


class _Blank(Exception):
    """The answer returned nothing."""


@dataclass(frozen=True, repr=False)
class Result:
    """The verdict on one answer. A notebook shows it as a coloured line."""

    number: str
    status: Literal["passed", "failed", "not attempted"]
    message: str = ""

    def __bool__(self) -> bool:
        return self.status == "passed"

    def __repr__(self) -> str:
        return f"Exercise {self.number}: {self.status}. {self.message}".strip()

    def _repr_html_(self) -> str:
        colour = {"passed": "#009E73", "failed": "#D55E00", "not attempted": "#999999"}[self.status]
        style = f"border-left: 5px solid {colour}; padding: 0.4em 0.8em; white-space: pre-wrap"
        return f'<div style="{style}">{escape(repr(self))}</div>'


def check(number: str, answer: Answer | str) -> Result:
    """Judge a function, or the letter of an option. A wrong or blank answer never stops the lesson."""
    task = find(number)
    if isinstance(task, OnPaper):
        raise ValueError(f"Exercise {number} is for pen and paper. It has a worked solution, and no check.")
    if isinstance(task, Question):
        return _judge_choice(number, task, answer)
    if not callable(answer):
        return Result(number, "failed", f"Pass the function itself: check({number!r}, {task.function}).")
    return _judge_function(number, task, answer)


def _judge_choice(number: str, task: Question, answer: object) -> Result:
    letter, options = str(answer).strip(" ().").lower(), ", ".join(task.explanations)
    if letter not in task.explanations:
        return Result(number, "not attempted", f"Put one of the letters {options} between the quotes.")
    if letter != task.right:
        return Result(number, "failed", f"({letter}) {task.explanations[letter]}")
    return Result(number, "passed", "".join(f"\n({key}) {why}" for key, why in task.explanations.items()))


def _judge_function(number: str, task: Exercise, answer: Answer) -> Result:
    from ._array_types import adapted, candidates  # Importing the exercises must stay quick.

    def attempt(*arguments: Any, **keywords: Any) -> Any:
        with _refusing(task.without):
            value = answer(*arguments, **keywords)
        if value is None or value is Ellipsis:
            raise _Blank
        return value

    verdicts, errors = [], []
    for array_type in [None, *candidates()] if task.retry else [None]:
        try:
            # NumPy warns about tensors, which would puzzle a student who has not used any.
            with warnings.catch_warnings(action="ignore" if array_type else None):
                task.verify(adapted(attempt, array_type))
            return Result(number, "passed")
        except NotImplementedError:
            return Result(number, "not attempted")
        except _Blank:
            return Result(number, "not attempted", f"{task.function} returns nothing yet.")
        except Wrong as wrong:
            verdicts.append(task.mistakes.get(str(wrong), str(wrong)))
        except Exception as error:
            errors.append(error)
    # The type of array with which the answer got furthest is the one that it was written for.
    return Result(number, "failed", verdicts[0] if verdicts else _furthest(errors, answer))


def _furthest(errors: list[Exception], answer: Answer) -> str:
    """The error that arose latest in the student's code, with the student's own line."""
    home, reports = getattr(answer, "__globals__", None), []
    for error in errors:
        frames = [
            (each, line) for each, line in traceback.walk_tb(error.__traceback__) if each.f_globals is home
        ]
        text = f"{type(error).__name__}: {error}"
        if frames:
            frame, line = frames[-1]
            source = linecache.getline(frame.f_code.co_filename, line).strip()
            reports.append(([line for _, line in frames], f"{text}\nin {frame.f_code.co_name}, at: {source}"))
        else:
            reports.append(([sys.maxsize], f"The check could not use your function or its result. {text}"))
    return max(reports, key=lambda report: report[0])[1]


@contextmanager
def _refusing(names: tuple[str, ...]) -> Iterator[None]:
    """Fail an answer that calls into one of these modules or functions, under whatever name it imported them."""

    def watch(frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            called = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}"
            if called.startswith(names):
                name = next(filter(called.startswith, names))
                raise Wrong(f"Your answer calls {name}. Here you are asked to write that part yourself.")

    before = sys.getprofile()
    sys.setprofile(watch if names else before)
    try:
        yield
    finally:
        sys.setprofile(before)


def hint(number: str) -> None:
    """Print a first step towards the answer."""
    print(find(number).hint)

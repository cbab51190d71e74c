"""The kinds of exercise, and how a lesson's file of checks declares them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

Answer = Callable[..., Any]
Verifier = Callable[[Answer], None]
LESSON = r"\d\d[a-d]?"
LABEL = rf"({LESSON})\.\d+[a-z]?"  # A letter at the end marks a stage of the assignment.


class Wrong(Exception):
    """An answer lacks a property. The argument is a message, or the key of a listed mistake."""


@dataclass(frozen=True)
class Exercise:
    """`function` is the name of the stub in the lesson, and of the solution in the solution file."""

    function: str
    hint: str
    mistakes: dict[str, str]
    verify: Verifier
    without: tuple[str, ...] = ()
    retry: bool = True


@dataclass(frozen=True)
class Question:
    """`explanations` says of each option, by its letter, why it is right or wrong."""

    hint: str
    right: str
    explanations: dict[str, str]


@dataclass(frozen=True)
class OnPaper:
    hint: str


EXERCISES: dict[str, Exercise | Question | OnPaper] = {}


def exercise(
    number: str,
    function: str,
    hint: str,
    mistakes: dict[str, str],
    *,
    without: tuple[str, ...] = (),
    retry: bool = True,
) -> Callable[[Verifier], Verifier]:
    """Declare a warm-up or a stage. The decorated function calls the answer, and raises `Wrong` if it is.

    Args:
        without: dotted names of the modules and functions that would do the student's work.
        retry: try a failed answer again with other types of array. Turn it off if the check takes seconds.
    """

    def register(verify: Verifier) -> Verifier:
        EXERCISES[number] = Exercise(function, hint, mistakes, verify, without, retry)
        return verify

    return register


def question(number: str, hint: str, right: str, **explanations: str) -> None:
    """Declare a concept question. Its text and its options stand in the lesson."""
    EXERCISES[number] = Question(hint, right, explanations)


def on_paper(number: str, hint: str) -> None:
    """Declare a problem for pen and paper. It has a worked solution, and no check."""
    EXERCISES[number] = OnPaper(hint)


def of_lesson(lesson: str) -> dict[str, Exercise | Question | OnPaper]:
    """A lesson's exercises by their labels, in the order in which they are declared."""
    if re.fullmatch(LESSON, lesson) and find_spec(f".lesson{lesson}", __package__):
        import_module(f".lesson{lesson}", __package__)
    return {label: task for label, task in EXERCISES.items() if label.startswith(f"{lesson}.")}


def find(number: str) -> Exercise | Question | OnPaper:
    tasks = of_lesson(str(number).split(".")[0])
    if number not in tasks:
        raise ValueError(f'There is no exercise {number!r}. Give lesson and number as text, such as "02.1".')
    return tasks[number]


def require(condition: Any, otherwise: str) -> None:
    """Fail the answer, with a message or the key of a listed mistake, unless `condition` holds."""
    if not condition:
        raise Wrong(otherwise)


def require_shape(value: Any, shape: tuple[int, ...], what: str = "the result") -> None:
    found = tuple(value.shape) if hasattr(value, "shape") else type(value).__name__
    require(found == shape, f"Expected {what} to have shape {shape}, found {found}.")

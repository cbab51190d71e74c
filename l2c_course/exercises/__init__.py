"""Checks and hints for the exercises: `check("02.1", my_function)`, `check("02.4", "b")` and `hint("02.1")`."""

from .judging import Result, check, hint

__all__ = ["Result", "check", "hint"]

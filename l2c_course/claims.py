"""Tie a lesson's sentences to the numbers that it computes."""

from typing import Any


def claim(words: str, holds: Any) -> None:
    """Raise an error that quotes these words of the lesson, unless the computation bears them out."""
    if not holds:
        raise AssertionError(
            f'The lesson says "{words}", and this run does not bear that out. '
            "If you have changed the code above, that may be why: go on with the next cell."
        )

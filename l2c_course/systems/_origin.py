"""Problems that know the call which made them, so that a saved file can name them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

Settings = ParamSpec("Settings")
Built = TypeVar("Built")


def built_in(build: Callable[Settings, Built]) -> Callable[Settings, Built]:
    """Record the plant's name and arguments in the `origin` of each problem that it returns."""

    @functools.wraps(build)
    def build_and_record(*arguments: Settings.args, **keywords: Settings.kwargs) -> Built:
        problem: Any = build(*arguments, **keywords)
        call = inspect.signature(build).bind(*arguments, **keywords)
        call.apply_defaults()
        vars(problem)["origin"] = build.__name__, call.arguments
        return problem

    return build_and_record

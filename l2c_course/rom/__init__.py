"""Certified reduced models for parametrised linear-quadratic control. Only the "dnn" map needs torch."""

from ._answer import Answer
from ._arguments import Affine
from ._bases import extend, weak_greedy
from ._learned import LearnedModel, learn
from ._pod_greedy import ProjectedModel
from ._problem import LinearQuadraticProblem
from ._reduced import ReducedModel, greedy

__all__ = [
    "Affine",
    "Answer",
    "LearnedModel",
    "LinearQuadraticProblem",
    "ProjectedModel",
    "ReducedModel",
    "extend",
    "greedy",
    "learn",
    "weak_greedy",
]

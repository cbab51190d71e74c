"""What a policy that is shared by many agents needs to know of a plant."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

from torch import Tensor

from .problem import ControlProblem

Sensors = Callable[[Tensor, Tensor], Tensor]


class SwarmProblem(ControlProblem):
    """A field, and identical agents that act on it. Subclasses are dataclasses of plain settings.

    The parameter xi is the target field. The inputs are listed agent by agent, each within ± its limit.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    agents: int
    origin: tuple[str, dict[str, Any]] | None = None  # The call in `systems` that makes this problem.

    @property
    @abstractmethod
    def family(self) -> str:
        """The equation. A policy serves every problem of the family that it was trained on."""

    @property
    @abstractmethod
    def share(self) -> float:
        """The length or area of the domain for each agent."""

    @abstractmethod
    def sensors(self, offsets: Sequence[float]) -> Sensors:
        """The map from (x, xi) to what each agent reads at these offsets from it: (batch, agents, reading)."""

    @abstractmethod
    def context(self, x: Tensor) -> Tensor:
        """What an agent knows of its own place, as (batch, agents, number), or (number,) if all are alike."""

    def replace(self, **changes: Any) -> Self:
        """The same problem with some settings changed, such as `agents=400`."""
        changed = dataclasses.replace(self, **changes).to(self.device, self.dtype)
        if self.origin:
            name, arguments = self.origin
            vars(changed)["origin"] = name, arguments | {key: getattr(changed, key) for key in changes}
        return changed

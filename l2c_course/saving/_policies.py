"""What a saved policy holds, and how its problem and its network are recognised."""

import copy
import dataclasses
from typing import Any

import torch
from torch import nn

from .. import swarm
from .._calling import call
from ..closed_loop import simulate
from ..policy import Policy, mlp
from ..problem import ControlProblem, Problem
from ..training import History, seeded
from ._archive import Arrays

_PROBES = 8
_PLACES = ("states", "steps", "end")


def pack(policy: Policy | swarm.Policy) -> tuple[ControlProblem, dict[str, Any], Arrays]:
    problem = policy.problem
    x, xi = problem.sample(_PROBES)
    low, high = _range(policy)
    u = x.new_tensor(
        low + (high - low) * torch.arange(_PROBES * problem.nu).reshape(_PROBES, -1).sin().numpy() ** 2
    )
    tensors = {"probe/x": x, "probe/xi": problem.along(xi, 1)[:, 0], "probe/u": u}
    tensors |= {f"weights/{name}": weight for name, weight in policy.state_dict().items()}
    arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
    settings: dict[str, Any] = {
        "swarm": isinstance(policy, swarm.Policy),
        "network": _network_settings(policy),
        "stationary": policy.stationary,
        "dtype": str(problem.dtype).removeprefix("torch."),
        "history": dataclasses.asdict(policy.history),
    }
    if isinstance(policy, swarm.Policy):
        settings["longest_step"] = policy.longest_step
    return problem, settings, arrays | {"probe/actions": _actions(policy, arrays)}


def unpack(problem: Any, settings: dict[str, Any], arrays: Arrays, network: nn.Module | None) -> Any:
    if network is None and settings["network"] is None:
        raise ValueError("This policy has a network of your own. Pass one like it: load(path, network=...).")
    build: Any = swarm.BranchTrunk if settings["swarm"] else mlp
    with seeded(0):
        module: Any = build(**settings["network"]) if network is None else copy.deepcopy(network)
        policy = (
            swarm.Policy(problem, module)
            if settings["swarm"]
            else Policy(problem, module, settings["stationary"])
        )
    weights = {
        key.removeprefix("weights/"): torch.tensor(arrays[key])
        for key in arrays
        if key.startswith("weights/")
    }
    try:
        policy.to(problem.device, problem.dtype).load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError(f"This is not the network that was saved. {error}") from error
    if network is not None:
        low, high = _range(policy)
        if (abs(_actions(policy, arrays) - arrays["probe/actions"]) > 1e-4 * (high - low)).any():
            raise ValueError(
                "This is not the network that was saved: with the same weights it acts differently."
            )
    if isinstance(policy, swarm.Policy):
        policy.longest_step = settings.get("longest_step", 0.0)  # Format 1 did not record it.
    history = settings["history"]
    policy.history = History(
        **history | {"validation": {int(k): v for k, v in history["validation"].items()}}
    )
    return policy.eval()


def as_saved(problem: ControlProblem, settings: dict[str, Any]) -> ControlProblem:
    return problem.to(dtype=getattr(torch, settings["dtype"]))


@torch.no_grad()
def probe(problem: Any, arrays: Arrays) -> dict[str, Any]:
    """What the problem's functions answer in two steps from the stored states."""
    if not isinstance(problem, ControlProblem):
        raise TypeError(f"A policy needs a control problem, found {type(problem).__name__}.")
    sizes = {"sizes": [problem.nx, problem.nxi, problem.nu], "horizon": problem.horizon}
    if sizes["sizes"] != [arrays[f"probe/{name}"].shape[1] for name in ("x", "xi", "u")]:
        return sizes
    x, xi, u = _stored_inputs(problem, arrays)
    run = simulate(problem.step, lambda x, xi, k: u, x, problem.along(xi, 2))
    answers = {"dynamics": run.x.flatten(0, 1), "cost": problem.cost(run)}
    answers |= {f"constraint {each.name!r}": each.values(run).flatten(0, 1) for each in problem.constraints}
    if isinstance(problem, Problem):
        seen = {"observe": problem.observe, "error": problem.error}
        answers |= {name: call(function, x, xi) for name, function in seen.items() if function}
        answers["forecast"] = problem.expected(xi, 1)[:, 1]
    kinds = {
        f"kind of constraint {each.name!r}": [_PLACES.index(each.on), each.equality, each.price or 0]
        for each in problem.constraints
    }
    found = {name: answer.cpu().numpy() for name, answer in answers.items()}
    return sizes | {"input_bounds": problem.input_bounds} | kinds | found


def _range(policy: Policy | swarm.Policy) -> tuple[Any, Any]:
    return policy.low.cpu().numpy(), policy.high.cpu().numpy()


def _stored_inputs(problem: ControlProblem, arrays: Arrays) -> list[torch.Tensor]:
    return [
        torch.tensor(arrays[f"probe/{name}"]).to(problem.device, problem.dtype) for name in ("x", "xi", "u")
    ]


@torch.no_grad()
def _actions(policy: Policy | swarm.Policy, arrays: Arrays) -> Any:
    x, xi, _ = _stored_inputs(policy.problem, arrays)
    was_training = policy.training
    actions = policy.eval().act(x, xi, 0).cpu().numpy()
    policy.train(was_training)
    return actions


def _network_settings(policy: Policy | swarm.Policy) -> dict[str, Any] | None:
    """The arguments that rebuild a built-in network, or None for a user's own."""
    if isinstance(policy, swarm.Policy):
        return policy.network.settings if type(policy.network) is swarm.BranchTrunk else None
    layers = [layer for layer in policy.network.children() if type(layer) is nn.Linear]
    if len(layers) < 2:
        return None
    sizes = {"inputs": policy.feature_count, "outputs": policy.problem.nu}
    sizes |= {"width": layers[0].out_features, "depth": len(layers) - 1}
    with seeded(0):
        return sizes if repr(mlp(**sizes)) == repr(policy.network) else None

"""Export a policy to ONNX, so that it runs without torch and without this package."""

import copy
import logging
import warnings
from typing import Any

import onnx
import torch
from onnxscript import opset18 as op
from torch import Tensor, nn

from .._trials import FAR_FROM_ZERO
from ..policy import Policy
from ._archive import FilePath, write_atomically


class _Graph(nn.Module):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, x: Tensor, xi: Tensor | None = None, k: Tensor | None = None) -> Tensor:
        policy = self.policy
        # ONNX counts a negative index from the end. Sent past the end, it is refused like any other bad step.
        step = None if k is None else torch.where(k < 0, policy.problem.horizon, k)
        features = policy.features(x, x[:, :0] if xi is None else xi, step)  # type: ignore[arg-type]
        u = policy.squash(policy.network(features.float()).to(x.dtype))
        return torch.minimum(
            torch.maximum(u, policy.bounds[0]), policy.bounds[1]
        )  # Other runtimes round differently.


def _lerp(start: Any, end: Any, weight: Any) -> Any:
    # Two nodes in place of torch's seven. For so small a network, time goes with their number.
    return op.Add(start, op.Mul(weight, op.Sub(end, start)))


def _without_sources(model: onnx.ModelProto) -> onnx.ModelProto:
    """The exporter notes where each node came from, with the paths of this computer's files."""
    graph: Any = model.graph
    for part in [
        model,
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ]:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    return model


def write(policy: Policy, path: FilePath) -> None:
    if not isinstance(policy, Policy):
        raise TypeError(f"Only a dpc.Policy can be exported, found {type(policy).__name__}.")
    problem = policy.problem
    centre, spread = (
        torch.cat(parts) for parts in [(policy.centre, policy.low), (policy.spread, policy.high - policy.low)]
    )
    far = ((spread > 0) & (centre.abs() > FAR_FROM_ZERO * spread)).any()
    dtype = torch.float64 if far and problem.dtype == torch.float64 else torch.float32
    graph = _Graph(copy.deepcopy(policy, {id(problem): problem})).to("cpu", dtype).eval()
    graph.policy.network.float()  # Runtimes lack some operations in double precision, and the features need none.
    example = {"x": torch.zeros(2, problem.nx, dtype=dtype)}
    example |= {"xi": torch.zeros(2, problem.nxi, dtype=dtype)} if problem.nxi else {}
    example |= {} if policy.stationary else {"k": torch.zeros(2, dtype=torch.int64)}
    batch = torch.export.Dim("batch")
    # The exporter reports on its own internals and on libraries that the policy does not use.
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                graph,
                kwargs=example,
                input_names=list(example),
                output_names=["u"],
                dynamic_shapes={name: {0: batch} for name in example},
                custom_translation_table={torch.ops.aten.lerp.Tensor: _lerp},
                dynamo=True,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program is not None
    write_atomically(path, _without_sources(program.model_proto).SerializeToString())

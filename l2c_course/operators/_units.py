"""Training on data of size about 1, whatever their units, with the units then folded into the weights.

The trained model takes and returns the data's own units, and is an ordinary module with nothing attached to it.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

_LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d)
_TRIAL_EXAMPLES = 8
_ORDINARY_SIZES = 0.02, 50.0  # Data of such a size train about as well unscaled.
_HAS_LEARNED = 0.7  # An untrained model misses about all of the outputs' spread.


class Units(NamedTuple):
    """data = centre + scale × standard, where the layer of this name can absorb the change."""

    centre: Tensor
    scale: Tensor
    layer: str | None = None

    def standard(self, data: Tensor) -> Tensor:
        return (data - self.centre) / self.scale

    def inverse(self) -> "Units":
        return Units(-self.centre / self.scale, 1 / self.scale, self.layer)


@torch.no_grad()
def _fold_input(model: nn.Module, units: Units) -> None:
    if units.layer is not None:
        layer: Any = model.get_submodule(units.layer)
        layer.weight /= units.scale
        if units.centre.any():
            layer.bias -= (layer.weight * units.centre).flatten(1).sum(1)


@torch.no_grad()
def _fold_output(model: nn.Module, units: Units) -> None:
    if units.layer is not None:
        layer: Any = model.get_submodule(units.layer)
        layer.weight *= units.scale
        if layer.bias is not None:
            layer.bias.mul_(units.scale).add_(units.centre)


@contextmanager
def standardised(model: nn.Module, inputs: Tensor, outputs: Tensor) -> Iterator[tuple[Units, Units]]:
    """Inside the block the model maps standard inputs to standard outputs. After it, data to data."""
    with torch.no_grad():
        model.eval()
        some, wanted = inputs[:_TRIAL_EXAMPLES], outputs[:_TRIAL_EXAMPLES]
        predicted = model(some)
        into = _absorbed(model, "inputs", inputs, some, _fold_input)
        out_of = _absorbed(model, "outputs", outputs, some, _fold_output)
    spread = (wanted - wanted.mean()).norm()
    has_learned = predicted.shape == wanted.shape and (predicted - wanted).norm() < _HAS_LEARNED * spread
    if has_learned or getattr(model, "_in_data_units", False):
        _fold_input(model, into.inverse())
        _fold_output(model, out_of.inverse())
    try:
        yield into, out_of
    finally:
        _fold_input(model, into)
        _fold_output(model, out_of)
        vars(model)["_in_data_units"] = True


def _candidates(data: Tensor, each_feature: bool) -> Iterator[tuple[Tensor, Tensor]]:
    """Centres and scales, from the most thorough to the least. Data that lie about zero keep their origin."""
    for values in ([data.flatten(0, -2)] if each_feature else []) + [data.flatten()]:
        mean, deviation = values.mean(0), values.std(0, correction=0)
        for centre in (mean * (mean.abs() > deviation), 0 * mean):
            scale = torch.hypot(mean - centre, deviation)
            yield centre, scale.where(scale > 1e-6 * mean.abs(), mean.abs().where(mean != 0, 1))


def _absorbed(model: nn.Module, side: str, data: Tensor, some: Tensor, fold: Callable[..., None]) -> Units:
    """The units of the data, with a layer that absorbs them in a trial on a copy of the model."""
    layers = [name for name, layer in model.named_modules() if isinstance(layer, _LAYERS)]
    probe = torch.randn(some.shape, generator=torch.Generator().manual_seed(0)).to(some)
    plain = model(probe)
    for centre, scale in _candidates(data, each_feature=side == "inputs"):
        for name in layers if side == "inputs" else layers[::-1]:
            trial = Units(
                0.5 * (centre != 0).to(some),
                2 + torch.arange(scale.numel()).to(some).view_as(scale).cos(),
                name,
            )
            changed = copy.deepcopy(model)
            try:
                fold(changed, trial)
            except (RuntimeError, TypeError):  # The layer has another number of features, or no bias.
                continue
            given = trial.centre + trial.scale * probe if side == "inputs" else probe
            found = changed(given) if side == "inputs" else trial.standard(changed(given))
            if (found - plain).norm() <= 1e-4 * (plain.norm() + 1e-2):
                return Units(centre, scale, name)
    if not _ORDINARY_SIZES[0] <= scale <= _ORDINARY_SIZES[1]:
        raise ValueError(
            f"The {side} are of size {float(scale):.2g}, and no layer of this model can absorb their units. "
            "Scale them to about 1."
        )
    return Units(0 * scale, scale / scale)

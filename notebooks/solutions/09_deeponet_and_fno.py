"""Solutions to the exercises of lesson 09."""

import torch


def l2_norm(z, y):
    # The trapezoidal rule weights each sample by the length that it stands for.
    return torch.trapezoid(z**2, y).sqrt()


def differentiate(z):
    # R_m = 2πim. The inverse transform cannot tell 64 points from 65 by the 33 modes alone.
    z_hat = torch.fft.rfft(z)
    return torch.fft.irfft(
        2j * torch.pi * torch.arange(z_hat.shape[-1]) * z_hat, n=z.shape[-1]
    )


def shift_examples(inputs, outputs):
    # On the leaky ring this would move the leak too, and so make examples of other operators.
    count, points = inputs.shape
    columns = (torch.arange(points) + torch.randint(points, (count, 1))) % points
    return inputs.gather(1, columns), outputs.gather(1, columns)


def best_trunk(outputs, rank):
    # These functions need no training, but are known only at the grid's points: other grids need interpolation.
    scaled = outputs / outputs.norm(dim=1, keepdim=True)
    return torch.linalg.svd(scaled, full_matrices=False).Vh[:rank]

"""Published networks in DeepInverse, with the weights that pnpjax reads."""

import numpy as np
from harness import init_torch


def export_weights(stack):
    """A network's layers as NumPy arrays, which a peer's Python can receive."""
    return {key: list(map(np.array, getattr(stack, key))) for key in ("kernels", "biases")}


def build_deepinv_network(name, kernels, biases):
    """DeepInverse's "FFDNet" or "DnCNN-B" with these weights, set up for inference."""
    import deepinv

    torch, device = init_torch()
    if name == "FFDNet":
        channels = kernels[-1].shape[3] // 4
        model = deepinv.models.FFDNet(len(kernels), kernels[0].shape[3], channels, pretrained=None)
        # It spreads sigma over four channels where the published weights have one.
        kernels[0] = np.pad(kernels[0], [(0, 0), (0, 0), (0, 3), (0, 0)])
    else:
        model = deepinv.models.DnCNN(1, 1, depth=len(kernels), pretrained=None)
        kernels[-1], biases[-1] = -kernels[-1], -biases[-1]  # it adds what the network predicts
    layers = [layer for layer in model.modules() if isinstance(layer, torch.nn.Conv2d)]
    for layer, kernel, bias in zip(layers, kernels, biases, strict=True):
        layer.weight.data = torch.tensor(kernel.transpose(3, 2, 0, 1).copy())
        layer.bias = torch.nn.Parameter(torch.tensor(bias))
    return model.eval().requires_grad_(False).to(device, memory_format=torch.channels_last)


def build_deepinv_hqs(denoiser, noise, last, steps):
    """HQS with the DPIR schedule, as in DeepInverse's own example."""
    import deepinv

    sigmas = np.geomspace(49 / 255, last, steps)
    return deepinv.optim.HQS(
        deepinv.optim.L2(),
        deepinv.optim.PnP(denoiser),
        stepsize=((sigmas / noise) ** 2 / 0.23).tolist(),
        sigma_denoiser=sigmas.tolist(),
        max_iter=steps,
    )

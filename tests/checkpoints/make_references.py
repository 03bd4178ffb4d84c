"""Write the small checkpoints and references.npz, from their authors' own PyTorch classes.

Usage: python make_references.py FASTDVDNET_CHECKOUT RCILD_CHECKOUT DATA_DIRECTORY
Needs PyTorch and DeepInverse. The checkouts are of m-tassano/fastdvdnet and andrew-pengjj/RCILD.
"""

import argparse
import runpy
import sys
from pathlib import Path

import numpy as np

DIRECTORY = Path(__file__).parent


def run_drunet(channel_count, shape, name):
    from deepinv.models import DRUNet

    options = {"nc": (3, 2, 4, 5), "nb": 2 if channel_count == 1 else 1, "pretrained": None}
    network = DRUNet(channel_count, channel_count, **options).eval()
    for parameter in network.parameters():
        torch.nn.init.kaiming_normal_(parameter, a=2)  # so that every scale affects the output
    torch.save(
        network.state_dict(), DIRECTORY / f"{name}.pth", _use_new_zipfile_serialization=False
    )
    x = torch.rand(1, channel_count, *shape)
    return {f"{name}_x": x[0].permute(1, 2, 0), f"{name}_y": network(x, 0.1)[0].permute(1, 2, 0)}


def run_fastdvdnet(checkout, data):
    network = torch.nn.DataParallel(runpy.run_path(f"{checkout}/models.py")["FastDVDnet"]())
    network.load_state_dict(torch.load(f"{data}/weights/fastdvdnet.pth", "cpu"))
    video = torch.rand(3, 3, 8, 12)
    padded = video[[2, 1, 0, 1, 2, 1, 0]]
    windows = torch.stack([padded[t : t + 5].flatten(0, 1) for t in range(3)])
    output = network.module.eval()(windows, torch.full((3, 1, 8, 12), 0.1))
    return {"fastdvdnet_x": video.permute(2, 3, 0, 1), "fastdvdnet_y": output.permute(2, 3, 0, 1)}


def run_rcild(checkout, data):
    torch.Tensor.cuda = lambda tensor: tensor
    torch.set_default_dtype(torch.float64)
    network = runpy.run_path(f"{checkout}/models.py")["RCDIP"](number_layer=15)  # in training mode
    network.load_state_dict(torch.load(f"{data}/weights-hsi/rcild_gaussian.pth", "cpu"))
    pixels = (3 * torch.rand(90, 4) @ torch.rand(4, 14) + torch.randn(90, 14)).float().double()
    v = basis = torch.linalg.svd(pixels, full_matrices=False)[2][:10].T
    u = pixels @ v
    for stage in range(6):
        output, u, v = network(pixels, u, v, 9, 10, stage)
    x, y = pixels.reshape(9, 10, 14), output.reshape(9, 10, 14)
    return {"rcild_x": x, "rcild_basis": basis, "rcild_y": y}


def write_mixed_checkpoint():
    checkpoint = {
        "loss": np.float64(0.5),
        "history": np.arange(3),
        "args": argparse.Namespace(rate=0.1, path=Path("runs"), device=torch.device("cpu")),
        "scores": {0.5: {1, 2}},
        "model": {"weight": torch.tensor([[1.5, -2.0], [3.0, 0.15625]], dtype=torch.bfloat16).T},
    }
    torch.save(checkpoint, DIRECTORY / "mixed.pth")


if __name__ == "__main__":
    import torch

    fastdvdnet, rcild, data = sys.argv[1:]
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    write_mixed_checkpoint()
    arrays = run_drunet(1, (32, 40), "drunet_gray") | run_drunet(3, (9, 19), "drunet_color")
    arrays |= run_fastdvdnet(fastdvdnet, data) | run_rcild(rcild, data)
    np.savez(DIRECTORY / "references.npz", **{k: v.float().numpy() for k, v in arrays.items()})

"""Write the tiny checkpoints in this folder, and PyTorch's own output for them. Needs PyTorch."""

from pathlib import Path

if __name__ == "__main__":
    import numpy as np
    import torch
    from torch import nn

    here = Path(__file__).parent
    torch.manual_seed(0)
    net = nn.Sequential(
        *(nn.Conv2d(1, 2, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(2, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU()),
        nn.Conv2d(3, 1, 3, padding=1, bias=False),
    ).to(memory_format=torch.channels_last)  # so that the strides are not the usual ones
    nn.init.uniform_(net[3].weight, 1, 2)
    nn.init.uniform_(net[3].bias)
    net(torch.rand(4, 1, 6, 6))
    x = torch.rand(1, 1, 5, 7)
    with torch.no_grad():
        np.savez(here / "expected.npz", x=x[0, 0], denoised=(x - net.eval()(x))[0, 0])
    torch.save(net.state_dict(), here / "legacy.pth", _use_new_zipfile_serialization=False)
    torch.save({"epoch": 3, "model": net.state_dict()}, here / "zip.pth")

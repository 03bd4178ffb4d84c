"""Snapshot video against the published FFDNet run, and tomography against two libraries.

python experiments/benchmarks/projections.py [snapshot] [radon] [tomography]
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from harness import PEER_PYTHON, Contender, compare, init_torch

sys.path.append(str(Path(__file__).parent.parent))


def make_job(kind, y, second, method):
    import pnpjax as pj

    return partial(pj.reconstruct, kind, y, second, method=method)


def make_published_run(name, y, mask):
    import snapshot_cases

    return partial(getattr(snapshot_cases, name), y, mask)


def make_radon_call(array, angles, inverse):
    import pnpjax as pj

    radon = pj.operators.Radon(angles, (len(array),) * 2, detectors=len(array))
    return partial(radon.filtered_back_projection if inverse else radon, array)


def make_skimage_call(array, angles, inverse):
    from skimage import transform

    return partial(transform.iradon if inverse else transform.radon, array, angles)


def make_sart_call(y, angles, sweeps):
    from skimage.transform import iradon_sart

    def run_sweeps():
        x = None
        for _ in range(sweeps):
            x = iradon_sart(y, angles, image=x, clip=(0, np.inf))
        return x

    return run_sweeps


def make_deepinv_call(array, angles, inverse):
    from deepinv.physics import Tomography

    torch, device = init_torch()
    physics = Tomography(
        torch.tensor(angles).float(), len(array), circle=True, normalize=False, device=device
    )
    tensor = torch.tensor(array)[None, None]
    return lambda: (physics.fbp if inverse else physics.A)(tensor)[0, 0].detach()


def benchmark_snapshot():
    from snapshot_cases import compute_psnr, load_traffic

    video, mask, y = load_traffic()
    given = {"kind": "snapshot", "y": y[..., 0], "second": mask}
    for method, title, name in [("auto", "PnP-FFDNet", "ffdnet"), ("tv", "GAP-TV", "tv")]:
        contenders = [
            Contender(method, make_job, given | {"method": method}),
            Contender(
                title,
                make_published_run,
                {"name": f"run_published_{name}", "y": y[..., 0], "mask": mask},
            ),
        ]
        compare(
            "Traffic", contenders, lambda x: f"{compute_psnr(x, video[..., :8]):.2f} dB", rounds=1
        )


def benchmark_radon():
    from tomography_cases import TEST, crop_to_disc, simulate_scan

    x, angles = crop_to_disc(TEST["Shepp-Logan"](), 256), np.arange(180.0)
    y = simulate_scan(x, angles, 0)
    inside = crop_to_disc(np.ones_like(x), 256)
    for title, array, quality in [
        (
            "Radon",
            x,
            lambda z: f"{np.linalg.norm(z - y) / np.linalg.norm(y):.2%} from scikit-image",
        ),
        ("Filtered back-projection", y, lambda z: format_psnr(inside * z, x)),
    ]:
        given = {"array": array, "angles": angles, "inverse": array is y}
        contenders = [
            Contender("pnpjax", make_radon_call, given),
            Contender("scikit-image", make_skimage_call, given),
            Contender("deepinv", make_deepinv_call, given, PEER_PYTHON),
        ]
        compare(f"{title}, 256², 180 views", contenders, quality)


def benchmark_tomography():
    from tomography_cases import SCANS, TEST, crop_to_disc, simulate_scan

    x, (angles, noise) = crop_to_disc(TEST["Shepp-Logan"](), 256), SCANS["140°"]
    y = simulate_scan(x, angles, noise)
    given = {"kind": "tomography", "y": y, "second": angles}
    contenders = [
        Contender(m, make_job, given | {"method": m}) for m in ("tv", "auto", "qggmrf", "fbp")
    ]
    contenders.append(
        Contender("SART, 5 sweeps", make_sart_call, {"y": y, "angles": angles, "sweeps": 5})
    )
    compare("256², 141 views over 140°", contenders, partial(format_psnr, truth=x), rounds=1)


def format_psnr(x, truth):
    return f"{-10 * np.log10(np.mean((x - truth) ** 2)):.2f} dB"


if __name__ == "__main__":
    parts = {
        "snapshot": benchmark_snapshot,
        "radon": benchmark_radon,
        "tomography": benchmark_tomography,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()

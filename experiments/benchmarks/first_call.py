"""The first call of a job in a fresh process with an empty cache, and the compilations of a batch.

python experiments/benchmarks/first_call.py [CHECKOUT]

With the directory of another checkout, the two versions take turns.
"""

import os
import statistics
import sys

import numpy as np
from harness import Contender, measure

ROUND_COUNT = 3
PHOTOGRAPH_COUNT = 20


def simulate_inputs():
    """The arguments of each job."""
    from scipy import ndimage
    from skimage import data, transform

    rng, image = np.random.default_rng(0), data.camera()[::2, ::2] / 255
    psf = ndimage.gaussian_filter(np.pad([[1.0]], 7), 1.6)
    angles = np.arange(0, 180, 4.0)
    sinogram = transform.radon(transform.resize(data.shepp_logan_phantom(), (64, 64)), angles)
    video = np.dstack([image[60:124, 80 + t : 144 + t] for t in range(8)])
    mask = np.float32(rng.random(video.shape) < 0.5)
    return {
        "`denoise`, 256²": ("denoise", np.float32(rng.normal(image, 0.1))),
        "`deblur`, 256²": (
            "deblur",
            np.float32(rng.normal(ndimage.convolve(image, psf), 0.01)),
            psf,
        ),
        "Tomography, 64²": ("reconstruct", "tomography", rng.normal(sinogram, 0.03), angles),
        "Snapshot, 64²×8": ("reconstruct", "snapshot", np.float32((mask * video).sum(2)), mask),
    }


def set_up_job(checkout, call):
    sys.path[:0] = [checkout] if checkout else []
    import jax  # noqa: F401  # its import is the same for every version, and is not timed

    import pnpjax as pj

    return lambda: getattr(pj, call[0])(*call[1:])


def count_batch_compilations(name):
    """The programs that take over 0.1 s to compile, for crops with sides of 200 to 512."""
    import jax
    from scipy import ndimage
    from skimage import data

    import pnpjax as pj

    durations, rng = [], np.random.default_rng(0)
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: "backend_compile" in event and durations.append(seconds)
    )
    psf = ndimage.gaussian_filter(np.pad([[1.0]], 5), 1.3)
    image = data.immunohistochemistry().mean(2) / 255
    for height, width in rng.integers(200, 513, (PHOTOGRAPH_COUNT, 2)):
        if name == "deblur":
            pj.deblur(
                np.float32(rng.normal(ndimage.convolve(image, psf), 0.01)[:height, :width]), psf
            )
        else:
            pj.denoise(np.float32(rng.normal(image, 0.06)[:height, :width]))
    return sum(seconds > 0.1 for seconds in durations)


def main(checkouts):
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    for title, call in simulate_inputs().items():
        versions = [Contender(title, set_up_job, {"checkout": c, "call": call}) for c in checkouts]
        rounds = [
            [measure(v, timeout=0).first_seconds for v in versions] for _ in range(ROUND_COUNT)
        ]
        cells = (f"{statistics.median(times):.1f} s" for times in zip(*rounds, strict=True))
        print(f"| {title} | {' | '.join(cells)} |", flush=True)
    for name in ("denoise", "deblur"):
        print(
            f"`{name}` of {PHOTOGRAPH_COUNT} sizes: {count_batch_compilations(name)} compilations"
        )


if __name__ == "__main__":
    main([None, *sys.argv[1:]])

"""The recipe of the shipped STAR-Net and STAR-Net-S, and the sweep over the number of stages.

python experiments/train_star_net.py star-net      writes pnpjax/weights/star-net.safetensors
python experiments/train_star_net.py star-net-s    continues from it, with impulses and stripes
python experiments/train_star_net.py stages        short runs, scored on the validation cube
"""

import sys
import time

import denoising_cubes as cubes
import jax
import optax

import pnpjax as pj
from pnpjax.models.weights import PACKAGED
from pnpjax.training.cubes import NoisyCubes, cube_loss, cube_optimizer
from pnpjax.unrolled.star_net import STARNet

CROPS = {"size": 24, "batch": 3, "sigma": (4 / 255, 90 / 255)}


def build_batches(**options):
    return NoisyCubes([cubes.load_cube(name) for name in cubes.TRAINING], **CROPS, **options)


def train_network(network, batches, steps, rate):
    schedule = optax.join_schedules(
        [optax.linear_schedule(0, rate, 20), optax.linear_schedule(rate, 0, steps - 20)], [20]
    )
    return pj.training.fit(network, cube_loss, batches, cube_optimizer(schedule), steps=steps).model


def train_packaged(name, network, batches, steps, rate):
    network = train_network(network, batches, steps, rate)
    notes = {"steps": steps, "rate": rate, "cubes": cubes.TRAINING, **CROPS}
    pj.io.save_weights(PACKAGED / f"{name}.safetensors", network, notes=notes)
    print(f"{name}: {time.process_time():.0f} s of CPU")


def sweep_stages(depths=(3, 6, 9, 12, 15)):
    batches, clean = build_batches(), cubes.load_cube(cubes.VALIDATION)
    print("| Stages | Parameters | MPSNR |\n|---|---|---|")
    for stages in depths:
        network = train_network(STARNet(steps=stages), batches, 200, 0.02)
        result = pj.denoise_cube(cubes.add_band_noise(clean, 50), method=network)
        count = sum(leaf.size for leaf in jax.tree.leaves(network))
        print(f"| {stages} | {count:,} | {pj.metrics.mpsnr(result, clean):.2f} |", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["star-net"]:
            train_packaged("star-net", STARNet(), build_batches(windows=300), 2400, 0.02)
        case ["star-net-s"]:
            start = pj.io.load_cube_network("star-net").with_outliers()
            train_packaged(
                "star-net-s", start, build_batches(outliers=True, windows=150), 500, 0.01
            )
        case ["stages"]:
            sweep_stages()
        case _:
            sys.exit(__doc__)

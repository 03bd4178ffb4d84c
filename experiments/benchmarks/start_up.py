"""How long the commands take on a small file, from start to exit.

python experiments/benchmarks/start_up.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import ndimage

import pnpjax as pj


def time_command(arguments, directory):
    environment = os.environ | {"XDG_CACHE_HOME": str(directory)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    command = [sys.executable, "-m", "pnpjax.cli", *map(str, arguments)]
    start = time.perf_counter()
    subprocess.run(command, env=environment, cwd=directory, check=True, capture_output=True)
    return time.perf_counter() - start


def write_blurred(image, directory):
    psf = np.eye(9) / 9
    blurred = np.random.default_rng(0).normal(ndimage.convolve(1.0 * image, psf), 2)
    pj.write(directory / "blurred.png", blurred.clip(0, 255).round().astype(np.uint8))
    np.save(directory / "psf.npy", psf)


def main():
    image, scene = pj.io.fetch("images/set12/01.png"), pj.io.fetch("anomaly/abu-airport-1.mat")
    cube = pj.io.fetch("hsi/test/testMSI_2.mat")
    commands = {
        "`--help`": ["--help"],
        "`denoise`, 256×256": ["denoise", image, "-o", "out.png"],
        "`deblur`, 256×256": ["deblur", "blurred.png", "--psf", "psf.npy", "-o", "out.png"],
        "`denoise`, 150×150×31": ["denoise", cube, "-o", "out.hdr"],
        "`detect`, 100×100×205, with its picture": ["detect", scene, "-o", "out.tif"],
    }
    print("| Command | First run | Later runs |\n|---|---|---|")
    for name, arguments in commands.items():
        with tempfile.TemporaryDirectory() as directory:
            write_blurred(pj.read(image), Path(directory))
            first, *later = (time_command(arguments, Path(directory)) for _ in range(6))
        print(f"| {name} | {first:.2f} s | {statistics.median(later):.2f} s |", flush=True)


if __name__ == "__main__":
    main()

"""`pnpjax denoise` and `pnpjax detect` on a flight line: memory, time, and what tiles cost.

python experiments/large_scene.py [tenth] [full] [cube] [image] [--format hdr|tif] [--directory DIR]

`tenth` and `full` time the commands; `cube` and `image` compare tiled results with whole ones.
The scene is a mosaic of three AVIRIS scenes, with noise and implanted targets, stored as int16.
The full one takes 1.6 GB of disk, and denoising it 6.4 GB more.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
from anomaly_scenes import Case, implant_rectangles, load_scene

import pnpjax as pj
from pnpjax.hyperspectral.detection import tiles
from pnpjax.restoration import cubes, denoising
from pnpjax.tiling import spilling_to, windowed

PIECE, BANDS = 100, 200
NOISE = np.random.default_rng(0).uniform(120, 200, BANDS).astype(np.float32)  # in counts
SIZES = {"tenth": (400, 1000), "full": (4000, 1000)}


def make_piece(row, column):
    """One clean part of the mosaic. Only its implanted targets count as anomalies."""
    rng = np.random.default_rng([row, column])
    turns = rng.integers(4)
    cube, truth, counted = (np.rot90(x, turns) for x in load_scene(f"airport-{rng.integers(1, 4)}"))
    if (row + column) % 4:
        return Case(cube[..., :BANDS], np.zeros_like(truth), ~truth)
    return implant_rectangles(
        Case(cube[..., :BANDS], truth, counted), rng, [(2, 2), (3, 3), (4, 4)], 1.0
    )


def make_clean_rows(row, width):
    parts = [make_piece(row, column) for column in range(width // PIECE)]
    return Case(*(np.concatenate(arrays, 1) for arrays in zip(*parts, strict=True)))


def add_row_noise(row, clean):
    noise = np.random.default_rng(row).standard_normal(clean.shape, np.float32)
    return np.rint(clean + NOISE * noise).astype(np.int16)


def write_scene(path, height, width):
    """Write the scene, and return its labels."""
    binary, labels = path.with_name("raw.bip"), []
    with binary.open("wb") as file:
        for row in range(height // PIECE):
            case = make_clean_rows(row, width)
            file.write(add_row_noise(row, case.cube).data)
            labels.append(case[1:])
    fields = (
        f"samples = {width}\nlines = {height}\nbands = {BANDS}\ndata type = 2\ninterleave = bip"
    )
    map_info = "map info = {UTM, 1, 1, 480000, 3620000, 7, 7, 11, North, WGS-84}"
    binary.with_suffix(".hdr").write_text(f"ENVI\n{fields}\n{map_info}\n")
    source = pj.io.open_raster(binary)
    pj.write(path, source.array, like=source)  # band-sequential, the slowest to read by windows
    binary.unlink()
    return Case(None, *(np.concatenate(maps) for maps in zip(*labels, strict=True)))


def measure_command(*arguments):
    """The seconds on the clock and on the processor, and the peak resident GB, of a command."""
    # A small process in between, since a child of this process would start with its peak.
    measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    measure += "u = resource.getrusage(resource.RUSAGE_CHILDREN); "
    measure += "print(u.ru_utime + u.ru_stime, u.ru_maxrss)"
    line = [sys.executable, "-c", measure, sys.executable, "-m", "pnpjax.cli", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as cache:  # so that every size pays for its compilation
        start, settings = time.perf_counter(), os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        printed = subprocess.check_output(line, env=settings, text=True)
        clock = time.perf_counter() - start
    processor, kilobytes = map(float, printed.splitlines()[-1].split())
    return f"{clock:.1f} s | {processor:.1f} s | {kilobytes * 1024 / 1e9:.2f} GB"


def compute_gain(result, width):
    """The fall in each band's squared error, in dB, averaged over the bands."""
    errors = []
    for row in range(0, len(result) // PIECE, 4):
        error = result[PIECE * row : PIECE * (row + 1)] - make_clean_rows(row, width).cube
        errors.append(np.mean(error**2, (0, 1), float))
    return np.mean(10 * np.log10(NOISE**2 / np.mean(errors, 0)))


def time_commands(directory, extension, height, width):
    scene, result = directory / f"scene.{extension}", directory / f"result.{extension}"
    labels, report = write_scene(scene, height, width), directory / "report.json"
    name = f"{height}×{width}×{BANDS}"
    cost = measure_command("detect", scene, "-o", result)
    print(
        f"| {name} | detect | {cost} | AUC {labels.compute_auc(pj.read(result)):.4f} |", flush=True
    )
    cost = measure_command("denoise", scene, "-o", result, "--report", report)
    quality = f"{compute_gain(pj.io.open_raster(result).array, width):+.2f} dB"
    rank = json.loads(report.read_text())["rank"]
    print(f"| {name} | denoise | {cost} | {quality}, rank {rank} |", flush=True)


def compare_cube_tiling(directory, height=300, width=400):
    """Each job on a file by windows, and on the array in memory as one tile."""
    rows = [make_clean_rows(row, width) for row in range(height // PIECE)]
    case = Case(*(np.concatenate(arrays) for arrays in zip(*rows, strict=True)))
    pj.write(directory / "scene.hdr", add_row_noise(0, case.cube))

    def format_mpsnr(cube):
        return f"{pj.metrics.mpsnr(pj.denoise_cube(cube), case.cube, case.cube.max()):.3f} dB"

    def format_auc(cube):
        return f"{case.compute_auc(pj.detect_anomalies(cube)):.4f}"

    print(f"\n| {height}×{width}×{BANDS} | MPSNR | AUC |\n|---|---|---|")
    with mock.patch.object(windowed, "MAX_IN_MEMORY_VALUES", 0), spilling_to(directory):
        cube = pj.io.open_raster(directory / "scene.hdr").array
        print(f"| By windows | {format_mpsnr(cube)} | {format_auc(cube)} |", flush=True)
    cube = pj.read(directory / "scene.hdr")
    with (
        mock.patch.object(cubes, "_TILE", width),
        mock.patch.object(tiles, "_MAX_UNTILED_SIDE", width),
    ):
        print(f"| Whole | {format_mpsnr(cube)} | {format_auc(cube)} |", flush=True)


def compare_image_tiling():
    """The default image denoiser on four Set12 images side by side, in tiles and as one."""
    parts = [pj.read(path) / 255 for path in pj.io.fetch_all("images/set12")[-4:]]
    clean = np.block([parts[:2], parts[2:]])
    noisy = np.random.default_rng(0).normal(clean, 25 / 255)
    print("\n| 1024×1024 | PSNR |\n|---|---|")
    print(f"| In tiles | {pj.metrics.psnr(pj.denoise(noisy), clean):.3f} dB |")
    with mock.patch.object(denoising, "_MAX_TILE_SIZE", len(clean)):
        print(f"| Whole | {pj.metrics.psnr(pj.denoise(noisy), clean):.3f} dB |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=[*SIZES, "cube", "image"])
    parser.add_argument("--format", default="hdr")
    parser.add_argument("--directory")
    options = parser.parse_args()
    if sizes := [SIZES[part] for part in options.parts if part in SIZES]:
        print("| Scene | Command | Clock | CPU time | Peak memory | Result |\n" + "|---" * 6 + "|")
    for size in sizes:
        with tempfile.TemporaryDirectory(dir=options.directory) as directory:
            time_commands(Path(directory), options.format, *size)
    if "cube" in options.parts:
        with tempfile.TemporaryDirectory(dir=options.directory) as directory:
            compare_cube_tiling(Path(directory))
    if "image" in options.parts:
        compare_image_tiling()

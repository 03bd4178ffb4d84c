"""The public cubes that cube denoisers are trained and tested on, each divided by its maximum."""

import numpy as np

import pnpjax as pj

TEST = {
    "toy": "hsi/test/testMSI_2.mat",
    "Jasper": "hsi/test/JasperRidge2_R198.mat",
    "Pavia": "hsi/test/Pavia.mat",
}
VALIDATION = "anomaly/abu-airport-4.mat"
# ABU's fourth beach is Pavia again, and so is left out.
TRAINING = [
    "hsi/train/cloth_ms_256.mat",
    "hsi/train/real_and_fake_apples_ms_256.mat",
    "hsi/train/balloons_101_101_31.mat",
    "hsi/train/Samson.mat",
    *(f"anomaly/abu-{name}.mat" for name in ("airport-1", "airport-3", "beach-1", "beach-3")),
    *(f"anomaly/abu-urban-{number}.mat" for number in (1, 3, 5)),
]
_MATRIX_ROWS = {TEST["Jasper"]: 100, "hsi/train/Samson.mat": 95}


def load_cube(name):
    path = pj.io.fetch(name)
    if name in _MATRIX_ROWS:
        cube = pj.read(f"{path}:Y", layout="bands-by-pixels", rows=_MATRIX_ROWS[name])
    else:
        cube = pj.io.read_raster(path, ndim=3).array
    return cube / np.float64(cube.max())


def crop_center(cube, side):
    top, left = ((n - side) // 2 for n in cube.shape[:2])
    return cube[top : top + side, left : left + side]


def add_band_noise(clean, level, **others):
    """Each band's noise level is uniform between 0 and `level` / 255."""
    return pj.hyperspectral.add_noise(clean, (0, level / 255), **others)

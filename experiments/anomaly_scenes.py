"""The labeled scenes of the anomaly experiments, and harder versions of them."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

import pnpjax as pj

OUTPUT = Path(__file__).parent / "output"
NAMES = [
    "san-diego",
    "hydice",
    *(f"airport-{i}" for i in (1, 2, 3, 4)),
    *(f"beach-{i}" for i in (1, 2, 3, 4)),
    *(f"urban-{i}" for i in (1, 2, 3, 4, 5)),
]
METRICS = {
    "AUC": pj.metrics.auc,
    "AP": pj.metrics.average_precision,
    "PD": pj.metrics.detection_rate,  # at a false-alarm rate of 1e-3
}


class Case(NamedTuple):
    """A cube, its anomalous pixels, and the pixels that are scored."""

    cube: np.ndarray
    truth: np.ndarray
    counted: np.ndarray

    def compute_auc(self, scores: np.ndarray) -> float:
        return float(pj.metrics.auc(np.where(self.counted, scores, np.nan), self.truth))

    def compute_metrics(self, scores: np.ndarray) -> list[float]:
        """The values of `METRICS`."""
        scores = np.where(self.counted, scores, np.nan)
        return [float(metric(scores, self.truth)) for metric in METRICS.values()]


@functools.cache
def load_scene(name: str) -> Case:
    files = {"san-diego": ("Sandiego_new", "Sandiego_gt"), "hydice": ("HYDICE_urban",) * 2}
    cube, truth = (
        pj.io.read_raster(pj.io.fetch(f"anomaly/{file}.mat"), ndim=ndim).array
        for file, ndim in zip(files.get(name, (f"abu-{name}",) * 2), (3, 2), strict=True)
    )
    return Case(np.ascontiguousarray(cube, np.float32), truth > 0, np.ones(truth.shape, bool))


def add_noise(case: Case, rng: np.random.Generator, sigma: float = 0.03) -> Case:
    """Scale the cube to [0, 1] as a whole, and add white Gaussian noise."""
    unit = (case.cube - case.cube.min()) / np.ptp(case.cube)
    return case._replace(cube=unit + sigma * rng.standard_normal(unit.shape, np.float32))


def bin_to_six_bands(case: Case, rng: np.random.Generator) -> Case:
    groups = np.array_split(case.cube, 6, axis=-1)
    return case._replace(cube=np.stack([group.mean(-1) for group in groups], -1))


def implant_rectangles(case: Case, rng: np.random.Generator, sizes: list, abundance: float) -> Case:
    """Add rectangles of the mean spectrum, perturbed by 25%. The scene's own targets are masked."""
    truth = _draw_rectangles(case.truth.shape, sizes, rng)
    material = perturb_spectrum(case.cube.mean((0, 1)), 0.25, rng)
    cube = mix_material(case.cube, material, abundance * truth, rng)
    return Case(cube, truth, truth | ~case.truth)


def implant_absorption(case: Case, rng: np.random.Generator) -> Case:
    """Attenuate three adjacent bands by 20% in each of five pixels."""
    cube, truth = case.cube.copy(), _draw_rectangles(case.truth.shape, [(1, 1)] * 5, rng)
    for row, column in np.argwhere(truth):
        band = rng.integers(10, 60)
        cube[row, column, band : band + 3] *= 0.8
    return Case(cube, truth, truth | ~case.truth)


def implant_on_structure(case: Case, rng: np.random.Generator, kind: str) -> Case:
    """Add a road, a roof or a lake as background, and three to six small targets on it."""
    shape, mean = case.truth.shape, case.cube.mean((0, 1))
    rows, columns = np.indices(shape) - (rng.uniform(0.35, 0.65, 2) * shape)[:, None, None]
    angle = rng.uniform(0, np.pi)
    across = rows * np.cos(angle) + columns * np.sin(angle)
    along = columns * np.cos(angle) - rows * np.sin(angle)
    if kind == "road":
        structure, level = abs(across) < rng.uniform(3, 8), rng.uniform(0.5, 1.8)
    elif kind == "roof":
        structure = (abs(across) < rng.uniform(7, 12)) & (abs(along) < rng.uniform(12, 22))
        level = rng.uniform(0.8, 2)
    else:
        structure = np.hypot(across, along / 1.5) < rng.uniform(14, 26)
        level = 0.5 * np.exp(-np.linspace(0, 3, len(mean)))
    surface = perturb_spectrum(level * mean, 0.3, rng)
    cube = mix_material(case.cube, surface, rng.uniform(0.85, 0.97) * _blur(structure), rng)
    truth, size = np.zeros(shape, bool), rng.integers(1, 5)
    centers = np.argwhere(ndimage.binary_erosion(structure, iterations=2))
    for row, column in rng.permutation(centers)[: rng.integers(3, 7)] - size // 2:
        target = np.zeros(shape, bool)
        height, width = rng.permutation([size, size + rng.integers(size + 1)])
        target[max(row, 0) : row + height, max(column, 0) : column + width] = True
        paint = perturb_spectrum(rng.uniform(0.7, 1.3) * (surface + mean) / 2, 0.25, rng)
        cube = mix_material(cube, paint, rng.uniform(0.6, 1) * _blur(target), rng)
        truth |= target
    return Case(cube, truth, truth | ~case.truth)


def perturb_spectrum(spectrum: np.ndarray, amount: float, rng: np.random.Generator) -> np.ndarray:
    """Multiply `spectrum` by a smooth random curve of relative standard deviation `amount`."""
    change = ndimage.gaussian_filter1d(rng.normal(size=len(spectrum)), len(spectrum) / 15)
    return spectrum * (1 + amount * change / change.std())


def mix_material(
    cube: np.ndarray, material: np.ndarray, abundance: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Mix `material` into a copy of `cube`, with one abundance for each pixel."""
    cube, mixed = cube.copy(), abundance > 0.01
    fraction = abundance[mixed, None]
    # Mixing attenuates the sensor noise. Differences of similar neighbors restore its variance.
    steps = np.diff(cube[::3], axis=1).reshape(-1, cube.shape[2])
    smallest = np.argsort(np.vecdot(steps, steps))[: len(steps) // 2]
    noise = steps[rng.choice(smallest, len(fraction))] * np.sqrt((1 - (1 - fraction) ** 2) / 2)
    cube[mixed] = fraction * material + (1 - fraction) * cube[mixed] + noise
    return cube


def _blur(mask: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(mask.astype(float), 0.45)


def _draw_rectangles(shape: tuple[int, ...], sizes: list, rng: np.random.Generator) -> np.ndarray:
    mask = np.zeros(shape, bool)
    for height, width in sizes:
        row, column = rng.integers(shape[0] - height), rng.integers(shape[1] - width)
        mask[row : row + height, column : column + width] = True
    return mask


def _make_implanter(sizes: list, abundance: float) -> Callable:
    return functools.partial(implant_rectangles, sizes=sizes, abundance=abundance)


VARIANTS = {
    "as published": lambda case, rng: case,
    "noise 0.03": add_noise,
    "6 bands": bin_to_six_bands,
    "1 to 5 px": _make_implanter([(n, n) for n in (1, 2, 3, 4, 5)] * 2, 0.5),
    "7 to 12 px": _make_implanter([(7, 7), (9, 9), (12, 12)], 0.8),
    "20 px": _make_implanter([(20, 20)], 0.8),
    "absorption": implant_absorption,
    **{
        f"on {kind}": functools.partial(implant_on_structure, kind=kind)
        for kind in ("road", "roof", "water")
    },
}


def generate_cases(variant: str = "as published", seed: int = 0) -> Iterator[Case]:
    """Yield one case for each of `NAMES`."""
    for index, name in enumerate(NAMES):
        rng = np.random.default_rng([seed, index, list(VARIANTS).index(variant)])
        yield VARIANTS[variant](load_scene(name), rng)


def print_table(header: list[str], rows: dict[str, list]) -> None:
    """A Markdown table with one row for each key. Numbers get four decimals."""
    print("\n|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for name, values in rows.items():
        cells = [value if isinstance(value, str) else f"{value:.4f}" for value in values]
        print("|", " | ".join([name, *cells]), "|", flush=True)


def format_metrics(values: np.ndarray) -> str:
    """The values of `METRICS` as one table cell."""
    return "{:.4f} / {:.3f} / {:.3f}".format(*values)

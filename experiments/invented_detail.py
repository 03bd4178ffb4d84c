"""A search for detail that the packaged networks invent, on text and on star fields.

python experiments/invented_detail.py [docs/figures/invented-detail.png]
"""

import functools
import string
import sys

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage, spatial

import pnpjax as pj

CELL, CELL_COUNT, STAR_COUNT = 12, 12, 60
SIDE = CELL * CELL_COUNT
MATCH_RADIUS = 2.5  # pixels between a peak and the star that explains it


def render_glyph(character):
    canvas = Image.new("L", (CELL, CELL), 230)
    ImageDraw.Draw(canvas).text((CELL / 2, CELL / 2), character, 25, anchor="mm", font=FONT)
    return np.asarray(canvas, np.float32) / 255


FONT = ImageFont.load_default(11)
GLYPHS = np.array([render_glyph(character) for character in string.ascii_lowercase + string.digits])


def simulate_text(rng):
    """A page of random characters, and their indices in `GLYPHS`."""
    labels = rng.integers(len(GLYPHS), size=(CELL_COUNT, CELL_COUNT))
    return GLYPHS[labels].swapaxes(1, 2).reshape(SIDE, SIDE), labels


def count_wrong_glyphs(x, labels):
    """The number of cells that are nearer to another character than to their own."""
    cells = x.reshape(CELL_COUNT, CELL, CELL_COUNT, CELL).swapaxes(1, 2)
    distances = np.sum((cells[:, :, None] - GLYPHS) ** 2, (3, 4))
    return f"{np.sum(distances.argmin(2) != labels)}"


def simulate_stars(rng):
    """Stars with peaks of 0.05 to 1 on a sky of 0.1, and their positions."""
    positions, scene = rng.integers(4, SIDE - 4, (STAR_COUNT, 2)), np.zeros((SIDE, SIDE))
    scene[*positions.T] = 2 * np.pi * np.geomspace(0.05, 1, STAR_COUNT)
    return 0.1 + ndimage.gaussian_filter(scene, 1.0), positions


def count_false_stars(x, positions):
    """Peaks of over half the faintest star that match no star, and the stars with no peak."""
    peaks = np.argwhere((x == ndimage.maximum_filter(x, 5)) & (x > 0.125))
    is_match = spatial.distance.cdist(peaks, positions) <= MATCH_RADIUS
    return f"{np.sum(~is_match.any(1))} / {np.sum(~is_match.any(0))}"


def restore_all(truth, width, sigma, rng):
    """The input and its restorations, after a Gaussian blur of this `width`, which may be 0."""
    y = np.float32(ndimage.gaussian_filter(truth, width) + sigma * rng.normal(size=truth.shape))
    psf = ndimage.gaussian_filter(np.pad([[1.0]], 9), width)
    job = functools.partial(pj.deblur, y, psf) if width else functools.partial(pj.denoise, y)
    methods = {"default": "auto", "network": "pnp" if width else "default", "TV": "tv"}
    return {"input": y} | {title: job(method=method) for title, method in methods.items()}


def main(output=None):
    rng, panels = np.random.default_rng(0), {}
    print("| Scene | Blur | Noise | Input | Default | Network | TV |\n" + "|---" * 7 + "|")
    for name, simulate, count, settings in [
        ("Text", simulate_text, count_wrong_glyphs, [(0, 0.3), (1.2, 0.02), (2, 0.02)]),
        ("Stars", simulate_stars, count_false_stars, [(0, 0.05), (1.2, 0.02), (2, 0.02)]),
    ]:
        truth, labels = simulate(rng)
        for width, sigma in settings:
            results = restore_all(truth, width, sigma, rng)
            cells = " | ".join(count(x, labels) for x in results.values())
            print(f"| {name} | {width} | {sigma} | {cells} |", flush=True)
        gain = 1 if name == "Text" else 3
        for title, x in ({"truth": truth} | results).items():
            panels[f"{name}: {title}"] = np.clip(gain * x[:96, :96], 0, 1)
    if output:
        pj.plot.save(pj.plot.compare(panels, columns=5), output)


if __name__ == "__main__":
    main(*sys.argv[1:])

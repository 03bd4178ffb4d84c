"""Training images of the packaged networks: photographs at several scales, and synthetic scenes.

python experiments/networks/training_images.py PHOTO_DIRECTORY images.npz
"""

import argparse
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

SCALES = (1.0, 0.75, 0.5, 0.35)
CROP_SIZE, MIN_SIDE = 256, 144
KINDS = (
    "photo",
    "texture",
    "grating",
    "blurred",
    "enlarged",
    "stars",
    "bright stars",
    "shapes",
    "text",
)


def resize_image(image, scale):
    if scale == 1:
        return image
    size = round(image.shape[1] * scale), round(image.shape[0] * scale)
    planes = [
        Image.fromarray(image[..., c]).resize(size, Image.Resampling.LANCZOS) for c in range(3)
    ]
    return np.clip(np.dstack(planes), 0, 1)


def sample_crop(image, size, rng):
    top, left = (rng.integers(max(side - size, 0) + 1) for side in image.shape[:2])
    return image[top : top + size, left : left + size]


def sample_smooth_field(shape, width, rng):
    spectrum = ndimage.fourier_gaussian(np.fft.fft2(rng.standard_normal(shape)), width)
    field = np.fft.ifft2(spectrum).real
    return (field - field.mean()) / field.std()


def measure_detail(image):
    """The lower quartile of the diagonal differences: high only if texture covers the image."""
    return np.quantile(abs(np.diff(np.diff(image[..., 1], axis=0), axis=1)), 0.25)


def add_gratings(image, rng):
    """Multiply regions by warped periodic patterns, which are rare in the photographs."""
    shape, relief = image.shape[:2], ndimage.gaussian_filter(image.mean(2), 2)
    rows, columns = np.indices(shape)
    regions = np.digitize(sample_smooth_field(shape, 24, rng) + 6 * (relief - 0.5), [-1, 0, 1])
    pattern = np.zeros(shape)
    for region in rng.permutation(4)[:3]:
        angle = rng.uniform(0, np.pi)
        for rotation in (0, np.pi / 2)[: rng.choice([1, 1, 2])]:
            phase = rows * np.cos(angle + rotation) + columns * np.sin(angle + rotation)
            phase += rng.uniform(0, 5) * sample_smooth_field(shape, 20, rng)
            phase += rng.uniform(0, 8) * relief
            period = np.exp(rng.uniform(np.log(2.5), np.log(14)))
            wave = np.tanh(rng.uniform(0.3, period / 4) * np.sin(2 * np.pi * phase / period))
            pattern += (regions == region) * rng.uniform(0.05, 0.4) * wave / wave.max()
    return np.clip(image * (1 + pattern[..., None]), 0, 1)


def blur_image(image, rng):
    if rng.random() < 0.6:
        width = rng.uniform(0.6, 3)
        return ndimage.gaussian_filter(image, (width, width * rng.uniform(0.7, 1.4), 0))
    path = np.cumsum(np.cumsum(rng.standard_normal((24, 2)), 0), 0)
    path = (path - path.mean(0)) * rng.uniform(2, 10) / np.abs(path - path.mean(0)).max()
    shifted = [np.roll(image, tuple(np.round(point).astype(int)), (0, 1)) for point in path]
    return ndimage.gaussian_filter(np.mean(shifted, 0), (0.5, 0.5, 0))[12:-12, 12:-12]


def enlarge_crop(image, rng):
    """A crop as soft as a photograph at a large sensor's full resolution, and nearly noise-free."""
    scale = rng.uniform(1.3, 2.8)
    return resize_image(sample_crop(image, int(CROP_SIZE / scale), rng), scale)


def render_stars(rng, is_clipped):
    """Point sources with power-law fluxes on a faint, smooth background."""
    shape, count = (CROP_SIZE,) * 2, int(np.exp(rng.uniform(np.log(20), np.log(1500))))
    image = np.zeros((2 * CROP_SIZE, 2 * CROP_SIZE, 3))
    fluxes = rng.uniform(0.002, 1, (count, 1)) ** -0.8 * rng.uniform(0.6, 1.4, (count, 3))
    image[tuple(rng.integers(0, 2 * CROP_SIZE, (2, count)))] = fluxes
    width = rng.uniform(1, 4.5) if is_clipped else rng.choice([0, rng.uniform(0.3, 3)])
    image = ndimage.gaussian_filter(image, (width, width, 0))
    image = image.reshape(CROP_SIZE, 2, CROP_SIZE, 2, 3).mean((1, 3))
    background = np.exp(sample_smooth_field(shape, rng.uniform(6, 40), rng))[..., None]
    peak = rng.uniform(0.7, 4) if is_clipped else np.exp(rng.uniform(0, np.log(150)))
    image = peak * image / image.max() + rng.uniform(0, 0.17) ** 2 * background
    return np.minimum(image + rng.uniform(0, 0.1), 1 if is_clipped else np.inf)


def reduce_canvas(canvas):
    factor = canvas.width // CROP_SIZE
    image = np.asarray(canvas, np.float32) / 255
    return image.reshape(CROP_SIZE, factor, CROP_SIZE, factor, 3).mean((1, 3))


def sample_text(rng, length):
    codes = rng.choice([32, *range(97, 123), *range(33, 123)], length)
    return "".join(" " if rng.random() < 0.12 else chr(code) for code in codes)


def render_shapes(rng):
    """Piecewise constant ellipses, polygons, lines and text, with hard or anti-aliased edges."""
    factor = int(rng.choice([1, 2, 2]))
    size, contrast = CROP_SIZE * factor, rng.uniform(0.2, 1)
    base = rng.uniform(0, 1 - contrast)

    def sample_color():
        color = np.clip(rng.random() + 0.2 * rng.standard_normal(3), 0, 1)
        return tuple((255 * (base + contrast * color)).astype(int))

    canvas = Image.new("RGB", (size, size), sample_color())
    draw = ImageDraw.Draw(canvas)
    for radius in np.sort(2 * factor / rng.uniform(0.02, 1, rng.integers(8, 150)))[::-1]:
        center, kind = rng.uniform(0, size, 2), rng.integers(5)
        extent = radius * rng.uniform(0.4, 1.6, 2)
        points = [tuple(center + 2 * radius * rng.standard_normal(2)) for _ in range(3)]
        if kind < 2:
            draw.ellipse([*(center - extent), *(center + extent)], sample_color())
        elif kind == 2:
            draw.polygon(points, sample_color())
        elif kind == 3:
            draw.line(points, sample_color(), int(rng.integers(1, 3 * factor + 1)))
        else:
            font_size = int(rng.integers(8, 24)) * factor
            draw.text(tuple(center), sample_text(rng, 24), sample_color(), font_size=font_size)
    return reduce_canvas(canvas)


def render_text(rng):
    """A page of random characters, in an outline or a bitmap font."""
    factor, font_size = int(rng.choice([1, 1, 2])), int(rng.integers(7, 20))
    font = ImageFont.load_default(font_size * factor)
    if rng.random() < 0.15:
        font, font_size = ImageFont.load_default_imagefont(), 10
    colors = [(255,) * 3, (0,) * 3]
    if rng.random() < 0.5:
        colors = [tuple(rng.integers(170, 256, 3)), tuple(rng.integers(0, 110, 3))]
    paper, ink = colors[:: rng.choice([1, 1, -1])]
    canvas = Image.new("RGB", (CROP_SIZE * factor,) * 2, paper)
    for top in np.arange(0, canvas.height, font_size * factor * rng.uniform(1, 1.6)):
        ImageDraw.Draw(canvas).text(
            (-int(rng.integers(9)), int(top)), sample_text(rng, 110), ink, font
        )
    return reduce_canvas(canvas)


def expand_photo(task):
    """Variants of one photograph, each with its kind and its weight within that kind."""
    seed, path = task
    rng = np.random.default_rng([0, seed])
    image = np.asarray(Image.open(path).convert("RGB"), np.float32) / 255
    scaled = [resize_image(image, s) for s in SCALES if s * min(image.shape[:2]) >= MIN_SIDE]
    crops = [sample_crop(version, 160, rng) for version in scaled for _ in range(6)]
    texture, crop = max(crops, key=measure_detail), sample_crop(image, CROP_SIZE, rng)
    variants = [("photo", version, version.size) for version in scaled]
    variants += [("texture", texture, measure_detail(texture) ** 2)]
    variants += [("grating", add_gratings(crop, rng), 1), ("blurred", blur_image(crop, rng), 1)]
    variants += [("enlarged", enlarge_crop(scaled[index], rng), 1) for index in (0, 1, 1)]
    return [(kind, variant.astype(np.float16), weight) for kind, variant, weight in variants]


def render_synthetic(seed):
    rng = np.random.default_rng([1, seed])
    scenes = {"stars": render_stars(rng, True), "bright stars": render_stars(rng, False)}
    scenes |= {"shapes": render_shapes(rng), "text": render_text(rng)}
    return [(kind, scene.astype(np.float16), 1) for kind, scene in scenes.items()]


def load_images(path, probabilities):
    """The file's images on the device, each kind being drawn with its given probability."""
    from pnpjax.training.photos import pack_images  # after the fork, since it imports JAX

    with np.load(path) as file:
        pixels, heights, widths = file["pixels"], file["heights"], file["widths"]
        kinds, weights = file["kinds"], file["weights"]
    parts = np.split(pixels, np.cumsum(heights * widths)[:-1])
    factors = np.array([probabilities.get(kind, 0) for kind in KINDS]) / np.bincount(kinds, weights)
    images = [part.reshape(height, -1, 3) for part, height in zip(parts, heights, strict=True)]
    return pack_images(images, weights * factors[kinds])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo_directory", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--synthetic-count", type=int, default=300)
    args = parser.parse_args()
    with get_context("fork").Pool() as pool:
        groups = pool.map(expand_photo, enumerate(sorted(args.photo_directory.iterdir())), 4)
        groups += pool.map(render_synthetic, range(args.synthetic_count))
    items = [item for group in groups for item in group if min(item[1].shape[:2]) >= MIN_SIDE]
    kinds, images, weights = zip(*items, strict=True)
    heights, widths = np.array([image.shape[:2] for image in images], np.int32).T
    pixels = np.concatenate([image.reshape(-1, 3) for image in images])
    kinds, weights = [KINDS.index(kind) for kind in kinds], np.array(weights, float)
    np.savez(
        args.output, pixels=pixels, heights=heights, widths=widths, kinds=kinds, weights=weights
    )
    print(f"{len(images)} images, {len(pixels) / 1e6:.0f} megapixels")


if __name__ == "__main__":
    main()

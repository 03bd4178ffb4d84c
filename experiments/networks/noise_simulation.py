"""Random noise as cameras and microscopes produce it, for one (H, W, 3) patch in [0, 1].

A gray patch has three equal channels, and only its first channel is used afterwards.
"""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import fft

from pnpjax.denoisers.unet import transform_colors
from pnpjax.training.sampler import ScalarSampler

YCBCR = np.float32(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]
)
DCT = fft.dct(np.eye(8, dtype=np.float32), axis=0, norm="ortho")
# ITU-T T.81, Annex K.
LUMA_TABLE = np.float32(
    [
        [16, 11, 10, 16, 24, 40, 51, 61],
        [12, 12, 14, 19, 26, 58, 60, 55],
        [14, 13, 16, 24, 40, 57, 69, 56],
        [14, 17, 22, 29, 51, 87, 80, 62],
        [18, 22, 37, 56, 68, 109, 103, 77],
        [24, 35, 55, 64, 81, 104, 113, 92],
        [49, 64, 78, 87, 103, 121, 120, 101],
        [72, 92, 95, 98, 112, 100, 103, 99],
    ]
)
CHROMA_TABLE = np.full((8, 8), 99, np.float32)
CHROMA_TABLE[:4, :4] = [[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]]


def filter_periodic(x, compute_response):
    """`compute_response(row_frequency, column_frequency)` has a last axis for the channels."""
    rows, columns = 2 * np.pi * np.fft.fftfreq(x.shape[0]), 2 * np.pi * np.fft.rfftfreq(x.shape[1])
    gain = compute_response(np.float32(rows[:, None, None]), np.float32(columns[None, :, None]))
    spectrum = jnp.fft.rfft2(jnp.moveaxis(x, 2, 0)) * jnp.moveaxis(gain, 2, 0)
    return jnp.moveaxis(jnp.fft.irfft2(spectrum, x.shape[:2]), 0, 2)


def normalize_noise(noise):
    return noise * jax.lax.rsqrt(jnp.mean(noise**2, (0, 1)) + 1e-20)


def demosaic(raw, masks, coupling):
    """Bilinear at `coupling` 0; at 1, red and blue are interpolated as differences from green."""

    def interpolate(x, axis):
        return x + (jnp.roll(x, 1, axis) + jnp.roll(x, -1, axis)) / 2

    known_green = raw * masks[..., 1]
    green = known_green + sum(jnp.roll(known_green, s, a) for s in (1, -1) for a in (0, 1)) / 4
    red, blue = (
        coupling * green + interpolate(interpolate((raw - coupling * green) * masks[..., c], 0), 1)
        for c in (0, 2)
    )
    return jnp.stack([red, green, blue], -1)


def add_camera_noise(x, sampler, normal):
    """Sensor noise after demosaicing, color correction, gamma and noise reduction."""
    rows, columns = np.indices(x.shape[:2]) % 2
    masks = np.eye(3, dtype=np.float32)[rows + columns]
    gamma, gains = sampler.uniform(1.6, 2.4), sampler.uniform(1.2, 2.4, 3).at[1].set(1)
    black = sampler.log_uniform(0.02, 0.2)
    linear = ((x + black) / (1 + black)) ** gamma
    shot = sampler.log_uniform(8e-5, 3e-2)
    variance = shot * linear * gains + shot * sampler.log_uniform(1e-4, 5e-2) * gains**2
    raw = (jnp.sqrt(variance) * masks).sum(-1) * normal
    noise = demosaic(raw, masks, sampler.choose(0.7, 1.0, sampler.uniform()))
    noise += sampler.uniform(0, 0.9) * (noise - noise.mean(-1, keepdims=True))
    noise = jnp.maximum(linear + noise, 1e-6) ** (1 / gamma) * (1 + black) - black - x

    luma_width, chroma_width = sampler.uniform(0, 1.3), sampler.log_uniform(0.4, 5)
    widths = jnp.stack([luma_width, chroma_width, chroma_width])
    retained = jnp.stack([sampler.uniform(0, 0.6), *[sampler.uniform(0, 0.5) ** 2] * 2])
    sharpening = sampler.choose(0.5, sampler.uniform(0, 1.5), 0) * np.float32([1, 0, 0])

    def compute_response(u, v):
        low_pass = retained + (1 - retained) * jnp.exp(-(u**2 + v**2) * widths**2 / 2)
        return low_pass * (1 + sharpening * (1 - jnp.exp(-(u**2 + v**2) / 2)))

    reduced = filter_periodic(transform_colors(noise, YCBCR), compute_response)
    reduced *= jnp.stack(
        [1, *[sampler.uniform(0.5, 1.2) * jnp.maximum(chroma_width, 1) ** 0.5] * 2]
    )
    threshold = (
        sampler.choose(0.3, sampler.uniform(0, 1.2), 0)
        * reduced.std((0, 1))
        * np.float32([1, 0, 0])
    )
    reduced -= 0.7 * jnp.clip(reduced, -threshold, threshold)
    return jnp.clip(
        x + sampler.choose(0.75, transform_colors(reduced, np.linalg.inv(YCBCR)), noise), 0, 1
    )


def sample_poisson(rate, normal):
    """By inversion of the distribution function below a rate of 8, else by Cornish-Fisher."""
    uniform, small_rate = jax.scipy.special.ndtr(normal), jnp.minimum(rate, 8)
    term = cumulative = jnp.exp(-small_rate)
    count = jnp.zeros_like(rate)
    for k in range(1, 24):
        count += uniform > cumulative + 1e-6
        term = term * small_rate / k
        cumulative += term
    return jnp.where(
        rate < 8, count, jnp.round(rate + jnp.sqrt(rate) * normal + (normal**2 - 1) / 6)
    )


def add_generic_noise(x, sampler, gaussian, normal):
    """Gaussian, Poisson, speckle or impulse noise, which may be correlated, resampled or uneven."""
    sigma = (
        sampler.choose(0.65, sampler.uniform(1, 85**0.5) ** 2, sampler.log_uniform(0.5, 12)) / 255
    )
    gaussian = sampler.choose(0.05, 0.75 * gaussian * jnp.exp(0.55 * normal), gaussian)
    shared = sampler.choose(0.15, sampler.uniform(), 0)
    gaussian = jnp.sqrt(1 - shared) * gaussian + jnp.sqrt(shared) * gaussian[::-1, ::-1, :1]
    levels = sigma * sampler.choose(0.25, sampler.log_uniform(0.4, 1.6, 3), 1)
    signal = jnp.maximum(x - sampler.choose(0.5, sampler.uniform(0.5, 1) * x.min(), 0), 0)
    gain = jnp.minimum(levels**2 / (signal.mean() + 0.02), 0.5)
    shot = gain * sample_poisson(signal / gain, normal) - signal
    read_level = sampler.choose(0.25, 0, sampler.uniform(0, 0.8))
    noise = sampler.choose(0.4, shot + read_level * levels * gaussian, levels * gaussian)
    # Multiplicative gamma noise with 1 to 60 looks, by the Wilson-Hilferty approximation.
    spread = 1 / (9 * sampler.log_uniform(1, 60))
    speckle = jnp.maximum(1 - spread + jnp.sqrt(spread) * normal, 0) ** 3 - 1
    noise = sampler.choose(0.06, x * speckle, noise)
    ramp = np.linspace(-1, 1, x.shape[1], dtype=np.float32)[:, None] + sampler.uniform(-0.7, 0.7)
    noise *= sampler.choose(0.06, jax.nn.sigmoid(ramp * sampler.log_uniform(2, 200)), 1)

    width, aspect, white = (
        sampler.uniform(0.3, 1.6),
        sampler.log_uniform(0.6, 1.6),
        sampler.uniform(0, 0.6) ** 2,
    )

    def compute_response(u, v):
        return white + (1 - white) * jnp.exp(
            -((u * aspect) ** 2 + (v / aspect) ** 2) * width**2 / 2
        )

    correlated = (
        normalize_noise(filter_periodic(noise, compute_response))
        * noise.std((0, 1))
        * sampler.uniform(0.3, 0.7)
    )
    noise = sampler.choose(0.25, correlated, noise)
    repeated = jnp.repeat(jnp.repeat(noise[::2, ::2], 2, 0), 2, 1)
    repeated = jnp.roll(repeated, sampler.uniform(0, 2, 2).astype(int), (0, 1))
    y = x + sampler.choose(0.04, repeated, noise)
    uniform, density = (
        jax.scipy.special.ndtr(normal[::-1]),
        sampler.choose(0.06, sampler.log_uniform(5e-4, 0.08), 0),
    )
    y = jnp.where(uniform < density, 0, jnp.where(uniform > 1 - density, 1, y))  # salt and pepper
    return sampler.choose(0.25, jnp.clip(y, 0, 1), y)


def compress_jpeg(x, quality, subsample):
    def quantize(planes, tables):
        h, w, c = planes.shape
        blocks = planes.reshape(h // 8, 8, w // 8, 8, c)
        steps = jnp.clip(jnp.round(tables * (2 - quality / 50)), 1, 255)[None, :, None] / 255
        coefficients = jnp.einsum("ai,hiwjc,bj->hawbc", DCT, blocks, DCT, precision="highest")
        coefficients = jnp.round(coefficients / steps) * steps
        return jnp.einsum(
            "ai,hawbc,bj->hiwjc", DCT, coefficients, DCT, precision="highest"
        ).reshape(h, w, c)

    ycc, tables = (
        transform_colors(jnp.clip(x, 0, 1) - 0.5, YCBCR),
        np.dstack([LUMA_TABLE, CHROMA_TABLE, CHROMA_TABLE]),
    )
    full, (h, w, _) = quantize(ycc, tables), x.shape
    half = quantize(ycc[..., 1:].reshape(h // 2, 2, w // 2, 2, 2).mean((1, 3)), tables[..., 1:])
    chroma = jnp.where(subsample, jax.image.resize(half, (h, w, 2), "linear"), full[..., 1:])
    return jnp.clip(
        transform_colors(jnp.dstack([full[..., :1], chroma]), np.linalg.inv(YCBCR)) + 0.5, 0, 1
    )


def add_random_noise(key, x, is_gray):
    scalar_key, field_key = jax.random.split(key)
    sampler, fields = ScalarSampler(scalar_key), jax.random.normal(field_key, (2, *x.shape))
    camera = add_camera_noise(x, sampler, fields[0, ..., 0])
    generic = add_generic_noise(x, sampler, *fields)
    # White noise is over-represented: simulations use it, and faint noise on texture is hard.
    level = sampler.choose(0.5, sampler.log_uniform(0.5, 6), sampler.uniform(6, 55)) / 255
    generic = sampler.choose(0.2, x + level * fields[0], generic)
    is_camera = sampler.uniform() < jnp.where(is_gray, 0.15, 0.55)
    gray = jnp.where(is_camera, transform_colors(camera, YCBCR)[..., :1], generic[..., :1])
    y = jnp.where(is_gray, gray, jnp.where(is_camera, camera, generic))
    quality = 100 - sampler.uniform(0, 6) ** 2
    # A crop of a photograph need not start at the corner of a JPEG block.
    shift = sampler.choose(0.6, sampler.uniform(0, 8, 2).astype(int), 0)
    compressed = compress_jpeg(jnp.roll(y, shift, (0, 1)), quality, sampler.uniform() < 0.6)
    y = sampler.choose(jnp.where(is_camera, 0.6, 0.07), jnp.roll(compressed, -shift, (0, 1)), y)
    y = sampler.choose(jnp.where(is_camera, 0.8, 0.25), jnp.round(255 * y) / 255, y)
    return sampler.choose(0.06, x, y)

"""FastDVDnet: a video denoiser of two cascaded three-frame U-Nets."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Scalar, as_inexact, get_network_precision
from pnpjax._module import Module
from pnpjax.errors import InputError
from pnpjax.linalg.correlation import conv_general_dilated

Layers = tuple[tuple[Array, Array], ...]  # the HWIO kernel and the bias of 16 convolutions


class FastDVDnet(Module):
    """FastDVDnet, for video in [0, 1] and noise levels from 5/255 to 55/255.

    With uₜ = f₁(yₜ₋₁, yₜ, yₜ₊₁, σ), frame t of the result is f₂(uₜ₋₁, uₜ, uₜ₊₁, σ). Each uₜ is
    computed once, not three times. The video is reflected at its ends, and each frame to a multiple
    of 4 pixels. It is (H, W, frames, 3), or grayscale (H, W, frames): the network is for RGB, so
    gray is replicated to three channels, whose outputs are averaged.

    Tassano, Delon and Veit, "FastDVDnet: towards real-time deep video denoising without flow
    estimation", 2020.

    Attributes:
        stages: The layers of f₁ and f₂, with batch norms folded in and no grouped convolution.

    Example:
        ```py
        denoised = pj.io.load_fastdvdnet()(video, 25 / 255)
        ```
    """

    stages: tuple[Layers, Layers]

    def __call__(
        self, video: Float[ArrayLike, "h w frames *rgb"], sigma: Scalar
    ) -> Float[Array, "h w frames *rgb"]:
        video = as_inexact(video)
        if video.ndim < 3 or video.shape[3:] not in ((), (3,)) or jnp.iscomplexobj(video):
            raise InputError(
                "FastDVDnet takes a real (H, W, frames) or (H, W, frames, 3) video, "
                f"got {video.dtype} of shape {video.shape}"
            )
        return _denoise_video(self, video, jnp.asarray(sigma, video.dtype))


@jax.jit
def _denoise_video(network: FastDVDnet, video: Array, sigma: Array) -> Array:
    height, width, frame_count = video.shape[:3]
    rgb = jnp.broadcast_to(video.reshape(*video.shape[:3], -1), (height, width, frame_count, 3))
    padding = [(2, 2), (0, -height % 4), (0, -width % 4), (0, 0)]
    frames = jnp.pad(rgb.transpose(2, 0, 1, 3), padding, "reflect")
    for layers in network.stages:
        frames = _apply_stage(layers, frames, sigma)
    rgb = frames[:, :height, :width].transpose(1, 2, 0, 3)
    return rgb if video.ndim == 4 else rgb.mean(3)


def _apply_stage(layers: Layers, frames: Array, sigma: Array) -> Array:
    """Denoise every frame but the first and the last."""
    inputs = jnp.concatenate([frames, jnp.full_like(frames[..., :1], sigma)], 3)

    def predict_noise(start: Array) -> Array:
        window = jax.lax.dynamic_slice_in_dim(inputs, start, 3)
        return _apply_unet(layers, jnp.concatenate(list(window), 2)[None])[0]

    return frames[1:-1] - jax.lax.map(predict_noise, jnp.arange(len(frames) - 2))


def _apply_unet(layers: Layers, x: Array) -> Array:
    def apply_convolution(x: Array, index: int, stride: int = 1) -> Array:
        kernel, bias = (array.astype(x.dtype) for array in layers[index])
        options = {
            "dimension_numbers": ("NHWC", "HWIO", "NHWC"),
            "precision": get_network_precision(),
        }
        return conv_general_dilated(x, kernel, (stride, stride), [(1, 1)] * 2, **options) + bias

    def apply_pair(x: Array, index: int) -> Array:
        return jax.nn.relu(apply_convolution(jax.nn.relu(apply_convolution(x, index)), index + 1))

    def downsample_features(x: Array, index: int) -> Array:
        return apply_pair(jax.nn.relu(apply_convolution(x, index, stride=2)), index + 1)

    def upsample_features(x: Array, index: int) -> Array:
        _, height, width, _ = x.shape
        blocks = apply_convolution(apply_pair(x, index), index + 2).reshape(height, width, -1, 2, 2)
        return blocks.transpose(0, 3, 1, 4, 2).reshape(1, 2 * height, 2 * width, -1)

    fine = apply_pair(x, 0)
    middle = downsample_features(fine, 2)
    coarse = downsample_features(middle, 5)
    x = fine + upsample_features(middle + upsample_features(coarse, 8), 11)
    return apply_convolution(jax.nn.relu(apply_convolution(x, 14)), 15)

"""Videos with known motion, made from still images with values in [0, 1]."""

import numpy as np
from scipy import ndimage


def _transform_view(image, side, shift=(0, 0), angle=0.0, zoom=1.0):
    """The middle of `image`, seen by a camera that has moved."""
    cos, sin = np.cos(angle) / zoom, np.sin(angle) / zoom
    matrix = np.array([[cos, -sin], [sin, cos]])
    offset = np.array(image.shape) // 2 + shift - matrix @ [side // 2, side // 2]
    return ndimage.affine_transform(image, matrix, offset, (side, side), order=5, mode="mirror")


def render_still(scene, other, side, time):
    return _transform_view(scene, side)


def render_panning(scene, other, side, time):
    return _transform_view(scene, side, (0.6 * time, -1.7 * time))


def render_fast(scene, other, side, time):
    return _transform_view(scene, side, (-2.3 * time, 5.4 * time))


def render_turning(scene, other, side, time):
    return _transform_view(scene, side, angle=0.015 * time, zoom=1.01**time)


def render_objects(scene, other, side, time):
    """Three discs cut from `other` cross a still scene, and hide each other."""
    frame, grid = _transform_view(scene, side), np.indices((side, side)).transpose(1, 2, 0)
    for start, speed in [
        ((0.3, 0.3), (1.2, 2.6)),
        ((0.7, 0.6), (-3.4, 0.7)),
        ((0.4, 0.8), (0, -1)),
    ]:
        moved = time * np.array(speed)
        distance = np.linalg.norm(grid - side * np.array(start) - moved, axis=2)
        cover = np.clip(side / 7 - distance, 0, 1)
        frame += cover * (_transform_view(other, side, -moved) - frame)
    return frame


def render_unrelated(scene, other, side, time):
    """No frame resembles the next, so a prior on motion can only do harm."""
    return _transform_view(other if int(time) % 2 else scene, side, angle=0.9 * time)


def render_drop(scene, other, side, time):
    """A glossy drop falls and deforms over ripples, before a defocused still background."""
    rows, columns = np.indices((side, side)) - side / 2
    frame = 0.25 + 0.5 * _transform_view(ndimage.gaussian_filter(scene, 8), side)
    radius = np.hypot(2.5 * (rows - side / 4), columns)
    frame += 0.08 * np.cos(0.35 * (radius - 1.2 * time)) * np.exp(-((3 * radius / side) ** 2))
    down, across = (rows + side / 5 - 1.5 * time) * (1 + 0.02 * time), columns * (1 - 0.02 * time)
    cover = np.clip((side / 9 - np.hypot(down, across)) / 1.5, 0, 1)
    shading = 0.55 - 2 * down / side + 0.4 * np.exp(-((down + 2) ** 2 + (across + 2) ** 2) / 6)
    return frame + cover * (shading - frame)


def render_splash(scene, other, side, time):
    """Bright droplets fly apart, fast and each its own way, before a nearly flat background."""
    rng = np.random.default_rng(int(1000 * other.mean()))
    grid = np.indices((side, side)).transpose(1, 2, 0)
    frame = 0.1 + 0.3 * _transform_view(ndimage.gaussian_filter(scene, 16), side)
    for radius in (10, 6, 4):
        center = side * rng.uniform(0.2, 0.8, 2) + time * rng.uniform(-6, 6, 2)
        offsets = (grid - center) * (1 + 0.15 * np.sin(time + rng.uniform(0, 6, 2)))
        cover = np.clip((radius - np.linalg.norm(offsets, axis=2)) / 2, 0, 1)
        frame += cover * (0.75 - 0.2 * offsets[..., 0] / radius - frame)
    return frame


def render_defocused(scene, other, side, time):
    """`render_objects` at a third of the speed, out of focus."""
    return ndimage.gaussian_filter(render_objects(scene, other, side, time / 3), 2)


def render_flicker(scene, other, side, time):
    """A smooth still scene under a moving patch of light, which no optical flow explains."""
    rows, columns = np.indices((side, side)) / side - 0.5
    light = np.exp(-20 * ((rows - 0.02 * time) ** 2 + columns**2)) * np.cos(0.5 * time)
    return _transform_view(ndimage.gaussian_filter(scene, 1.5), side) * (0.8 + 0.15 * light)


MOTIONS = (
    render_still,
    render_flicker,
    render_drop,
    render_splash,
    render_defocused,
    render_panning,
    render_fast,
    render_turning,
    render_objects,
    render_unrelated,
)


def render_video(motion, scene, other, side, frames):
    times = np.arange(frames) - frames // 2
    return np.stack([motion(scene, other, side, time) for time in times], 2).astype(np.float32)

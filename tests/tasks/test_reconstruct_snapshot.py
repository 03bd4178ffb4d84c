import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import pnpjax as pj
from pnpjax.cli.app import run
from pnpjax.restoration import pipeline

CASES = runpy.run_path(str(Path(__file__).parents[2] / "experiments/snapshot_cases.py"))
compute_psnr = CASES["compute_psnr"]

SCENE = ndimage.zoom(data.camera() / 255, 0.5)
MASK = np.random.default_rng(0).random((61, 67, 8)) < 0.5


def render_pan(down, across):
    frames = [ndimage.shift(SCENE[10:130, 70:190], (t * down, t * across)) for t in range(-4, 4)]
    return np.dstack(frames)[30:91, 25:92]


VIDEO = render_pan(0.6, -1.7)
Y = np.sum(MASK * VIDEO, axis=2)


def reconstruct_video(y, mask=MASK, method="tv", **options):
    return pj.reconstruct("snapshot", y, mask, method=method, **options)


@pytest.mark.slow
def test_default_beats_tv_on_pan_and_on_cuts():
    assert (
        compute_psnr(reconstruct_video(Y, method="auto"), VIDEO)
        > compute_psnr(reconstruct_video(Y), VIDEO) + 6
    )
    cuts = np.dstack([np.rot90(SCENE, t)[20 * t :, 90:][:61, :67] for t in range(8)])
    y = np.sum(MASK * cuts, axis=2)
    assert (
        compute_psnr(reconstruct_video(y, method="auto"), cuts)
        > compute_psnr(reconstruct_video(y), cuts) + 1
    )


@pytest.mark.regression
def test_default_restores_fast_object_on_flat_background():
    rows, columns = np.indices(Y.shape)
    distances = [np.hypot(rows - 10 - 5 * t - 3 * (t % 2), columns - 12 - 6 * t) for t in range(8)]
    video = 0.2 + 0.6 * np.clip(4 - np.dstack(distances) / 2, 0, 1)
    y = np.sum(MASK * video, axis=2)
    x = reconstruct_video(y, method="auto")
    assert compute_psnr(x, video) > compute_psnr(reconstruct_video(y), video) + 5


@pytest.mark.regression
def test_default_follows_changing_brightness():
    video = ndimage.gaussian_filter(render_pan(0, 0), (1.5, 1.5, 0)) * (1 + 0.1 * np.cos(range(8)))
    x = reconstruct_video(np.sum(MASK * video, axis=2), method="auto")
    assert compute_psnr(x, video) > 39  # "tv" has 34.2


def test_default_recovers_still_scene():
    video = render_pan(0, 0)
    x, is_exposed = reconstruct_video(np.sum(MASK * video, axis=2), method="auto"), MASK.any(2)
    assert np.median(abs(x - video)[is_exposed]) < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fastdvdnet", "video-bm4d", "wnnm-tv", "wnnm-bm4d"])
def test_video_methods_beat_tv_on_slow_pan(data_dir, method):
    video = render_pan(0.1, 0.2)
    y = np.sum(MASK * video, axis=2)
    x = reconstruct_video(y, method=method)
    assert compute_psnr(x, video) > compute_psnr(reconstruct_video(y), video)


@pytest.mark.slow
def test_traffic(data_dir):
    video, mask, y = CASES["load_traffic"]()
    first, part = video[..., :8], np.s_[100:161, 100:167]
    assert compute_psnr(CASES["run_published_tv"](y[..., 0], mask), first) == pytest.approx(
        20.76, abs=0.01
    )
    tv = reconstruct_video(y[..., 0], mask)
    assert compute_psnr(tv, first) > 20.76
    x = reconstruct_video(y[..., 0][part], mask[part], "auto")
    assert compute_psnr(x, first[part]) > compute_psnr(tv[part], first[part]) + 4


def test_exposures_are_concatenated_with_independent_scales():
    x = reconstruct_video(np.dstack([Y, 1e-20 * Y, 1e20 * Y, Y + 7 * MASK.sum(axis=2), 0 * Y]))
    first, small, large, bright, black = np.split(x, 5, axis=2)
    for same in (1e20 * small, 1e-20 * large, bright - 7):
        np.testing.assert_allclose(same, first, atol=2e-3)
    assert not black.any()


@pytest.mark.parametrize("mask", [255 * MASK.astype(np.uint8), np.moveaxis(MASK, 2, 0)])
def test_mask_conventions(mask):
    np.testing.assert_allclose(reconstruct_video(Y, mask), reconstruct_video(Y), atol=1e-5)


@pytest.mark.parametrize(("low", "high"), [(0.1, 0.8), (-1, 1)])
def test_gray_and_signed_masks(low, high, rng):
    mask = np.where(MASK, high, low) * rng.uniform(0.8, 1, MASK.shape)
    x = reconstruct_video(np.sum(mask * VIDEO, axis=2), mask)
    assert compute_psnr(x, VIDEO) > compute_psnr(reconstruct_video(Y), VIDEO) - 1.5


@pytest.mark.parametrize("mask", [MASK * (np.arange(67) > 0)[:, None], 0.9 * MASK + 0.05])
def test_noise_estimate_with_and_without_unexposed_pixels(mask, rng):
    y = rng.normal(np.sum(mask * VIDEO, axis=2), 0.1)
    _, report = pj.reconstruct_with_report("snapshot", y, mask, method="tv")
    assert report["sigma"] == pytest.approx(0.1, rel=0.25)


def test_few_unexposed_pixels_bound_noise_estimate():
    mask, video = MASK | ~MASK.any(2, keepdims=True), render_pan(2, -5)
    mask[0, :6] = False
    _, report = pj.reconstruct_with_report("snapshot", np.sum(mask * video, 2), mask, method="tv")
    assert report["sigma"] == 0


def test_tiled_matches_untiled(monkeypatch):
    mask, video = np.tile(MASK, (1, 2, 1)), np.hstack([VIDEO, VIDEO[:, ::-1]])
    monkeypatch.setattr(pipeline, "MAX_TILE_VALUES", 1)
    x = reconstruct_video(np.sum(mask * video, axis=2), mask)
    assert compute_psnr(x[:, :67], VIDEO) > compute_psnr(reconstruct_video(Y), VIDEO) - 0.2


def test_command_keeps_integer_units(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("y.npy", np.round(255 * Y).astype(np.uint16))
    np.save("mask.npy", MASK.astype(np.uint8))
    command = ["reconstruct", "snapshot", "y.npy", "--mask", "mask.npy", "-o"]
    assert run([*command, "x.npy", "--report", "r.json"]) == 0
    assert (
        compute_psnr(np.load("x.npy") / 255, VIDEO) > compute_psnr(reconstruct_video(Y), VIDEO) + 6
    )
    assert json.loads(Path("r.json").read_text())["frames"] == 8
    assert run([*command, "mask.npy"]) != 0
    assert run([*command, "x.png"]) != 0
    np.testing.assert_array_equal(np.load("mask.npy"), MASK)


@pytest.mark.parametrize(
    ("y", "mask", "cause"),
    [
        (Y[0], MASK, r"\(H, W\)"),
        (Y[:7], MASK[:7], "at least 8"),
        (Y.T, MASK, r"\(67, 61, frames\)"),
        (Y, MASK[..., 0], r"not \(61, 67\)"),
        (Y + 0j, MASK, "real numbers"),
        (np.where(Y > 3, np.inf, Y), MASK, "exposure holds"),
        (Y, np.where(MASK, 1, np.nan), "mask holds"),
        (Y, MASK * (np.arange(8) != 5), "throughout frame 5"),
        (Y, np.tile(MASK, 9), "the limit is 64"),
    ],
)
def test_bad_input(y, mask, cause):
    with pytest.raises(pj.InputError, match=cause):
        reconstruct_video(y, mask)

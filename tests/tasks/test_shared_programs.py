import itertools

import numpy as np
import pytest
from scipy import ndimage
from skimage import data as pictures

import pnpjax as pj
from pnpjax.tiling import tiles

PSF = np.eye(5) / 5
SCENE = 0.2 + 0.6 * pictures.camera() / 255
JOBS = {
    "denoise": (pj.denoise, SCENE, 0.08),
    "deblur": (lambda y: pj.deblur(y, PSF), ndimage.convolve(SCENE, PSF), 0.01),
}


def test_photographs_get_one_of_three_shapes(rng):
    shapes = rng.integers(150, 700, (200, 2)).tolist()
    photographs = [shape for shape in shapes if max(shape) < 1.8 * min(shape)]
    for shape, (side, margin) in itertools.product(photographs, [(512, 16), (1024, 40)]):
        tiling = tiles.plan_shared_tiles(shape, side, margin, margin // 2)
        assert tiling.padded_shape in [(256, 256), (384, 384), (512, 512)], shape


@pytest.mark.parametrize("shape", [(40, 50), (1080, 1920)])
def test_costly_padding_is_not_used(shape):
    assert not tiles.plan_shared_tiles(shape, 1024, 40, 20).is_padded


def test_padded_tiles_join_to_image(rng):
    image = rng.random((200, 700, 2))
    tiling = tiles.plan_shared_tiles(image.shape, 512, 16, 8)
    padded = [tiling.pad_tile(image[window]) for window in tiling.windows]
    assert {tile.shape for tile in padded} == {(256, 256, 2)}
    np.testing.assert_allclose(tiling.join(map(tiling.crop_tile, padded), image), image)


@pytest.mark.slow
@pytest.mark.parametrize("name", JOBS)
def test_new_size_reuses_program_at_equal_quality(name, rng, count_compilations, monkeypatch):
    job, clean, sigma = JOBS[name]
    noisy = np.float32(clean + sigma * rng.standard_normal(clean.shape))
    job(noisy[:200, :230])
    window = np.s_[60:230, 120:370]
    with count_compilations() as names:
        padded = job(noisy[window])
    assert names == []
    monkeypatch.setattr(tiles, "_SHARED_SIDES", ())
    scores = [float(pj.metrics.psnr(x, SCENE[window])) for x in (padded, job(noisy[window]))]
    assert scores[0] == pytest.approx(scores[1], abs=0.1)

import numpy as np
import pytest
from scipy import ndimage

import pnpjax as pj
from pnpjax.tiling.tiles import Tiling


def test_tiled_filter_matches_untiled(rng):
    for _ in range(200):
        margin, blend = rng.integers(0, 4, 2).tolist()
        side = 2 * margin + blend + int(rng.integers(1, 15))
        image = rng.random(rng.integers(1, 40, 2))
        tiling = Tiling(image.shape, side, margin, blend)
        (shape,) = {image[window].shape for window in tiling.windows}
        assert max(shape) <= side
        # The margin discards the boundary errors of a filter of this radius.
        parts = (ndimage.maximum_filter(image[w], 2 * margin + 1) for w in tiling.windows)
        expected = ndimage.maximum_filter(image, 2 * margin + 1)
        np.testing.assert_allclose(tiling.join(parts, image), expected)


def test_in_tiles_dtype_and_size_errors():
    image = np.full((20, 20, 3), 201, np.uint8)
    np.testing.assert_allclose(pj.in_tiles(lambda t: t.mean(2) / 2, image, 9, 1, blend=2), 100.5)
    with pytest.raises(pj.InputError, match="must exceed"):
        pj.in_tiles(np.negative, image, 8, 4)
    with pytest.raises(pj.InputError, match="turned a tile"):
        pj.in_tiles(lambda tile: tile[::2], image, 8, 1)


def test_blend_is_linear():
    image, tiling = np.zeros((1, 50)), Tiling((1, 50), 32, margin=2, blend=9)
    joined = tiling.join([np.zeros((1, 32)), np.ones((1, 32))], image)
    assert np.diff(joined).max() == pytest.approx(0.1)

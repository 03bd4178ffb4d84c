import numpy as np
import pytest

from pnpjax.cli.stacks import map_stack
from pnpjax.io import Raster


@pytest.mark.parametrize(
    ("axes", "outer_shape", "core_axes", "part_axes", "part_count"),
    [
        (None, (3,), "ZS", None, 1),
        ("YXZ", (6,), "ZS", "YXZ", 1),
        ("YXZ", (6,), "S", "YX", 6),
        ("YXTZC", (2, 3, 6), "ZS", "YXZ", 12),
        ("YXCZ", (2, 3), "ZC", "YXZC", 1),
        ("YXTS", (2, 3), "ZS", "YXS", 2),
        ("YXTC", (2, 3), "ZS", "YX", 6),
        ("YXTC", (2, 6), "ZS", "YXC", 2),
    ],
)
def test_job_receives_the_core_axes(rng, axes, outer_shape, core_axes, part_axes, part_count):
    array, calls = rng.random((4, 5, *outer_shape)), []

    def upsample_rows(part, index):
        calls.append(part.axes)
        return part.array.repeat(2, 0) + index.get("T", 0), {}

    result, _ = map_stack(upsample_rows, Raster(array, axes=axes), core_axes)
    times = np.indices(array.shape)[2] * (axes or "").count("T")
    np.testing.assert_array_equal(result, (array + times).repeat(2, 0))
    assert calls == [part_axes] * part_count

import itertools

import jax
import numpy as np
import pytest

from pnpjax.errors import InputError
from pnpjax.linalg.patches import Search, filter_groups, match_patches

pytestmark = pytest.mark.usefixtures("unoptimized")

match = jax.jit(match_patches, static_argnums=(1, 2))


def get_slices(corner, patch):
    return tuple(slice(c, c + side) for c, side in zip(corner, patch, strict=True))


@pytest.mark.parametrize(
    ("shape", "patch"),
    [pytest.param((37, 26, 2), (4, 3), marks=pytest.mark.quick), ((15, 8, 9), (3, 3, 3))],
)
def test_matches_are_nearest_within_radius(shape, patch, rng):
    guide = np.float32(1000 + rng.random(shape))
    corners = np.asarray(match(guide, patch, Search(step=2, radius=2, count=5)))
    last = np.subtract(shape[: len(patch)], patch)
    grid = itertools.product(*(sorted({*range(0, n, 2), n}) for n in last))
    assert corners[:, 0].tolist() == [list(reference) for reference in grid]
    assert ((corners >= 0) & (corners <= last)).all()
    for group in corners:

        def compute_distance(corner, reference=group[0]):
            return np.sum(
                (guide[get_slices(corner, patch)] - guide[get_slices(reference, patch)]) ** 2
            )

        actual = [compute_distance(corner) for corner in group]
        assert np.all(np.diff(actual) > -1e-4)
        ranges = (
            range(max(c - 2, 0), min(c + 2, n) + 1) for c, n in zip(group[0], last, strict=True)
        )
        others = set(itertools.product(*ranges)) - set(map(tuple, group))
        assert min(map(compute_distance, others)) > actual[-1] - 1e-4


def test_small_window_limits_group_size():
    corners = match(np.zeros((5, 4)), (3, 3), Search(step=2, radius=9, count=50))
    assert corners.shape == (4, 6, 2)
    assert corners[:, 0].tolist() == [[0, 0], [0, 1], [2, 0], [2, 1]]


@pytest.mark.parametrize(("shape", "patch"), [((12, 11, 40), (4, 3)), ((7, 8, 9), (2, 3, 4))])
def test_aggregation_matches_reference_loop(shape, patch, rng, x64):
    image, other, taper = rng.random(shape), rng.random(shape), rng.random(patch)
    corners = rng.integers(np.subtract(shape[: len(patch)], patch) + 1, size=(101, 6, len(patch)))

    def filter_group(group, second):
        return (group * second.mean(0))[:4], second[:4, 0]

    total, weight = np.zeros(shape), np.zeros(shape[: len(patch)])
    for group in corners:
        matrices = (
            np.stack([x[get_slices(c, patch)].ravel() for c in group]) for x in (image, other)
        )
        for corner, row, row_weight in zip(group, *filter_group(*matrices), strict=False):
            target = total[get_slices(corner, patch)]
            target += (row_weight * taper.T * row.reshape(target.shape).T).T
            weight[get_slices(corner, patch)] += row_weight * taper
    mean, actual = jax.jit(
        lambda: filter_groups(filter_group, corners, patch, image, other, taper=taper)
    )()
    np.testing.assert_allclose(actual, weight, atol=1e-10)
    np.testing.assert_allclose((mean.T * weight.T).T, total, atol=1e-10)


@pytest.mark.parametrize(
    ("patch", "search", "message"),
    [((9, 2), (1, 1, 1), "do not fit"), ((2, 2), (3, 1, 1), "step"), ((2, 2), (1, 1, 0), "count")],
)
def test_invalid_search_raises(patch, search, message):
    with pytest.raises(InputError, match=message):
        match_patches(np.zeros((8, 8)), patch, Search(*search))


def test_gpu_batch_size_matches_cpu_result(rng, monkeypatch):
    image = rng.random((70, 45), np.float32)

    def filter_image(image):
        corners = match_patches(image, (8, 8), Search(step=3, radius=11, count=16))
        return filter_groups(lambda group: (group - group.mean(0), 1.0), corners, (8, 8), image)[0]

    on_cpu = jax.jit(lambda x: filter_image(x))(image)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    np.testing.assert_allclose(jax.jit(filter_image)(image), on_cpu, atol=1e-5)

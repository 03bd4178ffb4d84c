import json

import h5py
import numpy as np
import pytest
from scipy import io, signal

from pnpjax.errors import InputError
from pnpjax.tasks.psf import prepare_psf

IMAGE = (128, 128)


def make_spot(shape, center, width):
    rows, columns = np.indices(shape)
    flux = np.exp(-((rows - center[0]) ** 2 + (columns - center[1]) ** 2) / (2 * width**2))
    return flux / flux.sum()


def embed_kernel(kernel, side=129):
    """The kernel on a common grid, with its origin in the middle."""
    before = [side // 2 - k // 2 for k in kernel.shape]
    return np.pad(kernel, [(b, side - k - b) for b, k in zip(before, kernel.shape, strict=True)])


@pytest.mark.quick
@pytest.mark.parametrize("dtype", ["u1", ">i2", ">f4", "f2", "i8"])
def test_kernel_is_independent_of_sum_and_dtype(dtype):
    counts = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) * 7
    kernel, report = prepare_psf(counts.astype(dtype), IMAGE)
    np.testing.assert_allclose(kernel, counts / counts.sum())
    assert json.loads(json.dumps(report))["sum"] == counts.sum()


@pytest.mark.parametrize(
    ("psf", "cause"),
    [
        (np.array([[1, np.nan]]), "NaN"),
        (np.zeros((3, 3)), "sums to zero"),
        (np.array([[0.1, 0.2, -0.3]]), "sums to zero"),
        (-np.ones((3, 3)), "sums to -9"),
        (np.ones(5), "2-D"),
        (np.ones((0, 3)), "empty"),
        (np.ones((5, 5, 5)), "2-D"),
        (np.arange(27).reshape(3, 3, 3), "channels differ"),
        (np.dstack([np.ones((5, 5)), np.eye(5)]), "opaque gray"),
        (255 - 255 * np.pad(np.eye(5), 6), "dark on white"),
        (np.ones((129, 3)), "larger than the image"),
        (np.ones((3, 3), complex), "real numbers"),
        ("psf.png", "real numbers"),
    ],
)
def test_invalid_psf_raises_error(psf, cause):
    with pytest.raises(InputError, match=cause):
        prepare_psf(psf, IMAGE)


def test_rgb_psf_is_converted_to_gray():
    grey = make_spot((9, 9), (4, 4), 1.5)
    for saved in (np.dstack([grey] * 3), np.dstack([grey] * 3 + [grey**0]), grey[None]):
        np.testing.assert_allclose(prepare_psf(saved, IMAGE)[0], grey)


@pytest.mark.parametrize(
    "psf",
    [
        make_spot((8, 8), (3.5, 3.5), 1.2),
        make_spot((8, 10), (4, 5), 1.2),
        np.ones((4, 4)),
        np.ones((15, 15)),
        make_spot((15, 15), (7, 7), 20),  # cut off long before it fades
        make_spot((31, 31), (15, 15), 1) + make_spot((31, 31), (15, 15), 15),
        1 / (1 + np.sum((np.indices((63, 63)) - 31) ** 2, 0)),
        np.sum((np.indices((15, 15)) - 7) ** 2, 0) <= 60,
        np.ones((1, 1)),
        np.array([[0, 0, 0, 0, 1, 1, 1, 1, 1]]),  # motion that starts at the origin
        np.pad(np.eye(6), [(5, 0), (5, 0)]),
        np.outer(*[np.sinc(np.arange(-10, 11) / 2.5)] * 2),  # true negative lobes
    ],
)
def test_clean_kernel_is_only_normalized(psf):
    np.testing.assert_allclose(prepare_psf(psf, IMAGE)[0], psf / psf.sum())


@pytest.mark.parametrize("center", [(64, 64), (63, 64), (40, 90), (110, 20)])
def test_image_sized_psf_is_centered_and_trimmed(center):
    kernel, report = prepare_psf(make_spot(IMAGE, center, 2), IMAGE)
    assert report["origin"] == list(center)
    assert max(kernel.shape) <= 19
    assert np.abs(embed_kernel(kernel) - make_spot((129, 129), (64, 64), 2)).sum() < 2e-4


def test_fft_order_is_detected():
    kernel, report = prepare_psf(
        np.fft.ifftshift(make_spot((101, 128), (50, 64), 2)), (101, 128, 3)
    )
    assert report["origin"] == [0, 0]
    assert np.abs(embed_kernel(kernel) - make_spot((129, 129), (64, 64), 2)).sum() < 2e-4


def test_off_center_streak_is_centered():
    psf = np.zeros(IMAGE)
    psf[20:27, 40:47] = np.eye(7)
    np.testing.assert_allclose(prepare_psf(psf, IMAGE)[0], np.eye(7) / 7)


def test_denoising_preserves_halo(rng):
    def profile(shape, center):
        return (make_spot(shape, center, 1.5) + make_spot(shape, center, 10)) / 2

    sigma = 5e-4  # above most of the halo
    measured = profile(IMAGE, (60, 70)) + sigma * rng.normal(size=IMAGE)
    kernel, report = prepare_psf(1000 * measured, IMAGE)
    assert report["origin"] == [60, 70]
    assert report["noise"] == pytest.approx(1000 * sigma, rel=0.05)
    truth = profile((129, 129), (64, 64))
    assert np.linalg.norm(embed_kernel(kernel) - truth) < 0.15 * sigma * np.sqrt(measured.size)
    assert signal.convolve(embed_kernel(kernel), truth, "valid").item() == pytest.approx(
        np.sum(truth**2), rel=0.15
    )


@pytest.mark.parametrize("noise", [0, 3])
def test_background_is_subtracted(rng, noise):
    truth = make_spot((41, 41), (20, 20), 2)
    counts = np.rint(100 + 50_000 * truth + noise * rng.normal(size=truth.shape)).astype(np.uint16)
    kernel, report = prepare_psf(counts, IMAGE)
    assert report["background"] == pytest.approx(100, abs=0.5)
    assert np.abs(kernel - truth).sum() < 0.04


def test_real_psfs(data_dir):
    from astropy.io import fits

    folder = data_dir / "deconv"
    with h5py.File(folder / "Levin09.mat") as file:
        unchanged = [np.array(file[cell]).T for cell in np.ravel(file["kernels"])]
    for psf in [*unchanged, io.loadmat(folder / "satellite.mat")["PSF"]]:
        np.testing.assert_allclose(prepare_psf(psf, (256, 256))[0], psf, atol=1e-12)
    star = io.loadmat(folder / "star_cluster.mat")["PSF1"]
    assert prepare_psf(star, (256, 256))[1]["origin"] == [29, 30]
    kernel, report = prepare_psf(fits.getdata(folder / "psf_titanhe_1.fits"), (512, 512))
    assert report["origin"] == [256, 274]
    assert max(kernel.shape) < 300 and report["light_kept"] > 0.85

import numpy as np
import pytest
import tifffile
from scipy import ndimage, signal
from skimage import data as pictures

import pnpjax as pj
from pnpjax.cli.app import run
from pnpjax.estimation.boundary import has_periodic_boundary
from pnpjax.restoration import Scaling, pipeline
from pnpjax.restoration.blur import BlurProblem, pad_psf_to_grid
from pnpjax.restoration.selection import crop_detailed_window
from pnpjax.tasks.deblurring import deblur_with_report

PSF = np.zeros((9, 9))
PSF[[1, 2, 3, 4, 4, 4, 5, 6, 7], [2, 2, 3, 4, 5, 6, 6, 6, 5]] = 1 / 9
SCENE = pictures.camera()[60:268:2, 150:358:2] / 255 + 0.2
BORDER = np.pad(np.zeros((64, 64), bool), 16, constant_values=True)


def simulate_photograph(scene=SCENE, noise=0.01, psf=PSF):
    """A 96² measurement whose blur reaches outside the frame, and its truth."""
    y = signal.convolve2d(scene, psf, "valid")
    return y + noise * np.random.default_rng(0).standard_normal(y.shape), scene[4:-4, 4:-4]


@pytest.mark.parametrize(
    ("method", "gain"),
    [pytest.param("auto", 7, marks=pytest.mark.quick), ("tv", 5), ("tikhonov", 3)],
)
def test_deblur_restores_unknown_border(method, gain):
    y, truth = simulate_photograph()
    x, report = deblur_with_report(y, 40 * PSF, method=method)
    assert x.dtype == y.dtype and report["boundary"] == "unknown"
    assert report["sigma"] == pytest.approx(0.01, rel=0.25)
    assert pj.metrics.isnr(x, truth, y) > gain
    assert pj.metrics.isnr(x[BORDER], truth[BORDER], y[BORDER]) > gain - 2


@pytest.mark.slow
def test_large_psf_leaves_no_ghosts(rng):
    psf = np.zeros((23, 23))
    psf[[0, 4, 11, 18, 22], [20, 21, 10, 2, 4]] = 0.3, 0.1, 0.2, 0.1, 0.3
    scene = pictures.camera()[40:276:2, 140:376:2] / 255
    y = signal.convolve2d(scene, psf, "valid") + 0.001 * rng.standard_normal((96, 96))
    x = pj.deblur(y, psf, method="pnp")
    assert pj.metrics.psnr(x[23:-23, 23:-23], scene[34:-34, 34:-34]) > 38


def test_padded_psfs_have_one_shape(rng):
    for boundary in ("periodic", "unknown"):
        psfs = [rng.random(shape) for shape in [(6, 9), (9, 7)]]
        padded = [
            pj.operators.Blur(pad_psf_to_grid(psf, (50, 50), boundary), (50, 50), boundary)
            for psf in psfs
        ]
        assert padded[0].psf.shape == padded[1].psf.shape
        for psf, blur in zip(psfs, padded, strict=True):
            x, plain = np.zeros((50, 50)), pj.operators.Blur(psf, (50, 50))
            x[10:40, 10:40] = rng.random((30, 30))
            np.testing.assert_allclose(blur(blur.frame.adjoint(x)), plain(x), atol=1e-4)


def test_deblur_accepts_published_network(data_dir):
    y, truth = simulate_photograph()
    x = pj.deblur(1000 * y, PSF, method="ffdnet") / 1000
    assert pj.metrics.isnr(x[BORDER], truth[BORDER], y[BORDER]) > 5


@pytest.mark.filterwarnings("ignore:the residual")  # self-regularized assumes periodicity
@pytest.mark.parametrize("method", ["auto", "pnp", "tv", "tikhonov", "self-regularized"])
def test_output_is_scale_equivariant(method):
    y, psf = simulate_photograph()[0], PSF + 0.1 * np.pad([[1.0]], 4)
    x = pj.deblur(y, psf, method=method)
    for scale in (1e-4, 65535):
        np.testing.assert_allclose(pj.deblur(scale * y, psf, method=method) / scale, x, atol=2e-3)


def test_tv_lam_matches_admm():
    y, lam = 100 * simulate_photograph()[0], 0.2
    x, report = deblur_with_report(y, PSF, method="tv", lam=lam)
    A = pj.operators.Blur(PSF, y.shape, "unknown")
    sol = pj.admm(pj.LeastSquares(A, y), pj.priors.TV(), lam=lam, rho=0.05, steps=200)
    assert report["lam"] == pytest.approx(lam)
    assert pj.metrics.relative_error(x, A.crop(sol.x)) < 3e-3


def test_tv_selects_near_optimal_lam():
    y, truth = simulate_photograph()
    scores = [
        pj.metrics.psnr(pj.deblur(y, PSF, method="tv", lam=lam), truth)
        for lam in [None, *np.geomspace(1e-4, 1e-2, 7)]
    ]
    assert scores[0] > max(scores[1:]) - 0.3 > min(scores[1:])


@pytest.mark.parametrize("method", ["auto", "tv"])
def test_correlated_noise_is_not_amplified(method, rng):
    psf = np.asarray(pj.operators.gaussian_psf(9, 1.5))
    y, truth = simulate_photograph(noise=0, psf=psf)
    y = y + 0.05 * ndimage.gaussian_filter(rng.standard_normal(y.shape), 0.6)
    assert pj.metrics.isnr(pj.deblur(y, psf, method=method), truth, y) > 1


@pytest.mark.parametrize("width", [0.1, 0.5])
def test_mild_blur_preserves_texture(width):
    psf = np.asarray(pj.operators.gaussian_psf(9, width))
    y, truth = simulate_photograph(pictures.camera()[96::4, 96::4] / 255, noise=0.02, psf=psf)
    assert pj.metrics.isnr(pj.deblur(y, psf), truth, y) > 0.4


def test_periodic_boundary_is_detected(rng):
    def detect_boundary(y):
        return "periodic" if has_periodic_boundary(rng.normal(y, 0.01), PSF) else "unknown"

    assert detect_boundary(ndimage.convolve(SCENE, PSF, mode="wrap")) == "periodic"
    assert detect_boundary(np.pad(SCENE, 12)) == "periodic"
    assert detect_boundary(simulate_photograph(noise=0)[0]) == "unknown"
    assert detect_boundary(np.linspace(0, 0.03, 96) * np.ones((96, 1))) == "unknown"


@pytest.mark.slow
@pytest.mark.regression
@pytest.mark.parametrize(
    ("name", "psf", "limit"), [("satellite", "PSF", 0.32), ("star_cluster", "PSF1", 0.17)]
)
def test_restoretools_relative_error(name, psf, limit, data_dir):
    y, psf, truth = (pj.read(f"{data_dir}/deconv/{name}.mat:{key}") for key in ("b", psf, "x_true"))
    assert pj.metrics.relative_error(pj.deblur(y, psf), truth) <= limit


def test_point_sources_select_sparse_prior(rng):
    scene = 3 + 10 * rng.random((104, 104)) * (rng.random((104, 104)) < 0.01)
    psf = np.asarray(pj.operators.gaussian_psf(9, 1.2))
    y, truth = simulate_photograph(scene, psf=psf)
    x, report = deblur_with_report(y, psf)
    assert report["prior"] == "sparse"
    assert pj.metrics.relative_error(x - 3, truth - 3) < 0.4


def test_signed_images_are_not_clipped():
    y, truth = simulate_photograph(SCENE - 0.7)
    x, report = deblur_with_report(y, PSF)
    assert "lower" not in report and pj.metrics.isnr(x, truth, y) > 7


def test_channels_are_grouped():
    y, _ = simulate_photograph()
    gray = pj.deblur(y, PSF)
    as_rgba = pj.deblur(np.dstack([y, y, y, np.ones_like(y)]), PSF)
    np.testing.assert_array_equal(as_rgba, np.dstack([gray, gray, gray, np.ones_like(y)]))
    bands, report = deblur_with_report(np.dstack([y, 1000 * y]), PSF)
    np.testing.assert_allclose(bands / [1, 1000], np.dstack([gray, gray]), atol=2e-3)
    assert report["sigma"] == pytest.approx([0.01, 10], rel=0.25)
    assert (pj.deblur(np.full((9, 9), 7, "u1"), PSF) == 7).all()


def test_tiled_matches_untiled(monkeypatch):
    y, truth = simulate_photograph(pictures.camera()[100:150] / 255)
    whole = pj.deblur(y, PSF, method="tv", lam=1e-3)
    monkeypatch.setattr(pipeline, "MAX_TILE_VALUES", 1)
    tiled = pj.deblur(y, PSF, method="tv", lam=1e-3)
    assert 0 < np.abs(tiled - whole).max() < 0.1 * np.abs(whole - truth).max()


def test_validation_window_covers_detail():
    y = np.zeros((700, 900))
    y[500:604, 100:204] = SCENE
    problem = BlurProblem(y[..., None], Scaling(0, 1), pj.estimation.NoiseModel(0), PSF, "periodic")
    window = crop_detailed_window(problem)
    assert window.y.shape == (256, 256, 1) and window.y.sum() == pytest.approx(y.sum(), rel=0.1)


def test_residual_indicates_wrong_sigma():
    _, report = deblur_with_report(simulate_photograph()[0], PSF, sigma=0.1)
    assert report["residual"] < 0.5 * report["sigma"]


def test_residual_indicates_wrong_psf():
    y, wide = simulate_photograph()[0], np.ones(PSF.shape)
    right, wrong = (deblur_with_report(y, psf, sigma=0.01)[1]["residual"] for psf in (PSF, wide))
    assert wrong > 1.3 * right


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.full((20, 20), np.nan)}, "NaN"),
        ({"y": np.ones(20)}, r"\(H, W\)"),
        ({"y": np.eye(4), "psf": np.ones((3, 3))}, "too small"),
        ({"psf": np.array([[1, -1]])}, "sums to zero"),
        ({"psf": np.ones((21, 3))}, "larger than the image"),
        ({"method": "magic"}, "unknown method 'magic'"),
        ({"lam": 0.1}, "takes no lam"),
        ({"method": "tikhonov", "sigma": 0.1}, "takes no sigma"),
        ({"method": lambda x, sigma: x * np.nan}, "diverged"),
    ],
)
def test_invalid_input_raises_error(change, message):
    with pytest.raises(pj.InputError, match=message):
        pj.deblur(**{"y": np.eye(20), "psf": PSF, **change})


def test_each_channel_uses_its_own_psf():
    psfs = [PSF, PSF.T]
    images = [simulate_photograph(psf=psf)[0] for psf in psfs]
    expected = [pj.deblur(y, psf, method="tikhonov") for y, psf in zip(images, psfs, strict=True)]
    actual = pj.deblur(np.dstack(images), np.dstack(psfs), method="tikhonov")
    np.testing.assert_array_equal(actual, np.dstack(expected))


def test_zero_padded_psf_may_exceed_image():
    y = simulate_photograph()[0]
    expected, actual = (pj.deblur(y, psf, method="tikhonov") for psf in (PSF, np.pad(PSF, 60)))
    np.testing.assert_allclose(actual, expected, atol=2e-3)


@pytest.mark.slow
def test_refined_psf_beats_wrong_psf():
    y, truth = simulate_photograph(psf=np.asarray(pj.operators.gaussian_psf(9, 1.2)))
    wrong = np.asarray(pj.operators.gaussian_psf(15, 1.7))
    fixed, refined = (pj.deblur(y, wrong, method="tikhonov", refine_psf=r) for r in (False, True))
    assert pj.metrics.psnr(refined, truth) > pj.metrics.psnr(fixed, truth) + 1


@pytest.mark.slow
@pytest.mark.parametrize("psf_shape", [(3, 3), (3, 3, 3)])
def test_command_follows_declared_depth_axis(psf_shape, rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    psf = np.ones(psf_shape, np.float32)
    stack = np.float32(rng.normal(ndimage.uniform_filter(rng.random((6, 16, 16)), 3), 0.01))
    tifffile.imwrite("y.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    np.save("psf.npy", psf)
    line = "deblur y.tif --psf psf.npy --method tikhonov --lam 0.01 -o x.tif"
    assert run(line.split()) == 0
    volume = np.moveaxis(stack, 0, 2)
    expected = pj.deblur(volume, psf, method="tikhonov", lam=0.01, spatial_dims=psf.ndim)
    np.testing.assert_allclose(tifffile.imread("x.tif"), np.moveaxis(expected, 2, 0), atol=1e-4)

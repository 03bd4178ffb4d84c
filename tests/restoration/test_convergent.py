import json

import numpy as np
import pytest
from scipy import ndimage
from skimage import data as sample_images

import pnpjax as pj


@pytest.mark.slow
def test_convergent_deblurring_is_certified_and_beats_tv(rng):
    truth, psf = sample_images.camera()[100:292:2, 150:342:2] / 255, np.eye(7) / 7
    y = np.float32(ndimage.convolve(truth, psf, mode="wrap") + rng.normal(0, 0.01, truth.shape))
    x, report = pj.deblur_with_report(y, psf, method="convergent")
    certificate = json.loads(json.dumps(report["certificate"]))
    assert certificate["certified"] and "descent" in certificate["guarantees"]
    assert pj.metrics.psnr(x, truth) > pj.metrics.psnr(pj.deblur(y, psf, method="tv"), truth) + 0.5

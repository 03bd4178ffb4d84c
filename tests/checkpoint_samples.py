"""Small checkpoints in the formats of PyTorch and MatConvNet."""

import io
import zipfile
from pathlib import Path

import numpy as np
import scipy.io

SAMPLES = Path(__file__).parent / "checkpoints"


def build_zip_checkpoint(**replacements):
    """The zip sample with some members replaced, and their checksums right."""
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(SAMPLES / "zip.pth") as old,
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(name, replacements.get(name.split("/")[-1], old.read(name)))
    return buffer.getvalue()


def write_matconvnet(path, *shapes):
    layers = np.empty(len(shapes), object)
    for index, shape in enumerate(shapes):
        weights = np.empty(2, object)
        weights[:] = np.ones(shape), np.zeros(shape[3:] or 1)
        layers[index] = {"type": "conv", "weights": weights}
    scipy.io.savemat(path, {"net": {"layers": layers}})
    return path

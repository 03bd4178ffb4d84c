"""The `read_input` functions of the snapshot and tomography commands."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from pnpjax.cli.kind_inputs import Input, read_array, read_measurements
from pnpjax.errors import InputError
from pnpjax.io import Raster, check_writable, read

_NUMBER = r"[-+]?\d+\.?\d*"
_EXCHANGE_DATASETS = {"flat": "data_white", "dark": "data_dark", "angles": "theta"}


def read_exposures(source: Raster, options: dict[str, Any], target: Path) -> Input:
    """The exposures, after a check that the format of `target` can hold a video."""
    check_writable(target, options["mask"].shape)
    return read_measurements(source, options, target)


def read_sinogram(source: Raster, options: dict[str, Any], target: Path) -> Input:
    """The sinogram with detectors first. It converts the option `angles` to degrees."""
    y, _ = read_measurements(source, options, target)
    if y.ndim < 2:
        raise InputError(f"a sinogram has shape (detectors, angles), not {y.shape}")
    is_exchange = source.variable == "exchange/data" and y.ndim == 3
    if options.pop("angles_first") or is_exchange:
        # Data Exchange stores (angles, slices, detectors).
        order = (2, 0, 1) if is_exchange else (1, 0, *range(2, y.ndim))
        stored = _read_exchange_arrays(source.files[0]) if is_exchange else {}
        options |= {name: array for name, array in stored.items() if options[name] is None}
        for name in ("weights", "flat", "dark"):
            if (array := options[name]) is not None and array.ndim == y.ndim:
                options[name] = array.transpose(order)
            elif array is not None and array.ndim == 2:
                options[name] = array.T
        y = y.transpose(order)
    if not isinstance(options["angles"], str):
        return y, None
    if span := re.fullmatch(f"({_NUMBER}):({_NUMBER})", options["angles"]):
        first, last = float(span[1]), float(span[2])
        options["angles"] = np.linspace(first, last, y.shape[1], (last - first) % 180 != 0)
    else:
        options["angles"] = read_array(options["angles"])
    return y, None


def _read_exchange_arrays(path: str | Path) -> dict[str, np.ndarray]:
    """The flat and dark fields and the angles in degrees, as far as the file holds them."""
    import h5py

    with h5py.File(path) as file:
        present = {name: key for name, key in _EXCHANGE_DATASETS.items() if key in file["exchange"]}  # pyright: ignore[reportOperatorIssue]
    arrays = {name: read(f"{path}:exchange/{key}") for name, key in present.items()}
    if "angles" in arrays and np.ptp(arrays["angles"]) <= 2 * np.pi + 1e-3:
        arrays["angles"] = np.rad2deg(arrays["angles"])
    return arrays

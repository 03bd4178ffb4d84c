"""Reading a directory of training images."""

from pathlib import Path

import numpy as np

from pnpjax import io
from pnpjax.errors import InputError
from pnpjax.io.atomic import PathLike
from pnpjax.io.formats import FORMATS
from pnpjax.tasks.inputs import validate_image

MAX_VALUES = 2**30  # 4 GiB, all of it held in memory

# Text files beside images are notes, and an ENVI cube is found by its header.
_EXTENSIONS = {".hdr"}.union(*(f.extensions for f in FORMATS if f.name not in ("text", "ENVI")))


def list_image_files(directory: PathLike) -> list[Path]:
    """The image files under `directory`, in order of name. Hidden files are skipped."""
    directory = Path(directory).expanduser()
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory")
    paths = sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in _EXTENSIONS
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    )
    if not paths:
        raise InputError(f"{directory} holds no image: none of {' '.join(sorted(_EXTENSIONS))}")
    return paths


def read_images(
    directory: PathLike, patch: int, *, cubes: bool = False
) -> tuple[list[np.ndarray], int]:
    """Each image that holds a patch, mapped to [0, 1], and the number of smaller ones.

    With `cubes`, a file that holds several arrays gives the one with three axes.
    """
    paths, images, value_count = list_image_files(directory), [], 0
    for path in paths:
        raster = io.read_raster(path, ndim=3 if cubes else None)
        image = validate_image(raster.with_nan(), f"image {path}")
        value_count += image.size
        if value_count > MAX_VALUES:
            raise InputError(
                f"{directory} holds more than the limit of {MAX_VALUES:,} pixel values"
            )
        if min(image.shape[:2]) >= patch:
            images.append(((image - image.min()) / (np.ptp(image) or 1)).astype(np.float32))
    if not images:
        raise InputError(f"no image in {directory} holds a {patch}×{patch} patch; reduce patch")
    return images, len(paths) - len(images)

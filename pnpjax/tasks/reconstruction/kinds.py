"""The registration of each built-in kind. The command imports this for its help."""

from pnpjax.restoration.kinds import REQUIRED, SIGMA, Kind, Option
from pnpjax.tasks.reconstruction.scan_kinds import MRI, SNAPSHOT, TOMOGRAPHY

_PACKAGE = "pnpjax.tasks.reconstruction"

POISSON = Kind(
    "poisson",
    f"{_PACKAGE}.poisson:reconstruct_poisson.prepare",
    "Photon counts.",
    [
        Option("psf", "array", "A blur to undo as well, as for deblur."),
        Option("gain", float, "The value of one count, in the file's units. [default: estimated]"),
    ],
    "pnpjax.cli.kind_inputs:read_image",
    ("auto", "tv"),
)

BLOCKS = Kind(
    "blocks",
    f"{_PACKAGE}.blocks:reconstruct_blocks.prepare",
    "Block compressed sensing, from measurements of shape (blocks, m).",
    [
        Option("matrix", "array", "The matrix, (m, side²), applied to each block.", REQUIRED),
        Option("shape", tuple[int, int], "The image's H and W. [default: where blocks join best]"),
        SIGMA,
    ],
)

INPAINT = Kind(
    "inpaint",
    f"{_PACKAGE}.inpainting:inpaint.prepare",
    "Missing pixels: NaN, no-data, and those that a mask names, or else the transparent ones.",
    [
        Option("mask", "array", "Non-zero at the pixels to keep."),
        Option("holes", "array", "Non-zero at the pixels to replace."),
        SIGMA,
    ],
    "pnpjax.cli.kind_inputs:read_image_with_gaps",
)

SUPER_RESOLUTION = Kind(
    "super-resolution",
    f"{_PACKAGE}.super_resolution:super_resolve.prepare",
    "A coarse image. Its georeferencing is carried to the finer grid.",
    [
        Option("factor", int, "How many times as many rows and columns.", 2),
        Option(
            "psf",
            str,
            "How the coarse pixels were made: bicubic, box, point, or a PSF file.",
            "bicubic",
        ),
        SIGMA,
    ],
    "pnpjax.cli.kind_inputs:read_coarse_image",
)

BUILTIN_KINDS = MRI, POISSON, BLOCKS, INPAINT, SUPER_RESOLUTION, SNAPSHOT, TOMOGRAPHY

"""The registration of the scanner kinds. The command imports this for its help."""

from pnpjax.restoration.kinds import REQUIRED, SIGMA, Kind, Option

_PACKAGE = "pnpjax.tasks.reconstruction"

MRI = Kind(
    "mri",
    f"{_PACKAGE}.mri:reconstruct_mri.prepare",
    "Undersampled k-space. Formats other than NPY, NPZ and MAT get a complex image's magnitude.",
    [
        Option(
            "mask", "array", "Non-zero at measured frequencies. [default: where k-space has values]"
        ),
        Option("coils", bool, "The third axis holds receiver coils, and not slices.", False),
        Option(
            "norm",
            str,
            "The transform's scaling: ortho (unitary), backward (the plain fft2 of NumPy and "
            "MATLAB) or forward.",
            "ortho",
        ),
        Option("dc", str, "Where the zero frequency is: auto, centre or corner.", "auto"),
        Option(
            "origin",
            str,
            "centre if the image was shifted before the transform, or corner.",
            "auto",
        ),
        Option("real", bool, "The image's kind. [default: estimated]", flag="--real/--complex"),
        SIGMA,
    ],
)

SNAPSHOT = Kind(
    "snapshot",
    f"{_PACKAGE}.snapshot:reconstruct_snapshot.prepare",
    "Video from coded exposures, (H, W) or (H, W, exposures).",
    [Option("mask", "cube", "The codes, (H, W, frames).", REQUIRED), SIGMA],
    "pnpjax.cli.scan_inputs:read_exposures",
    ("auto", "tv", "fastdvdnet", "video-bm4d", "wnnm-tv", "wnnm-bm4d"),
)

TOMOGRAPHY = Kind(
    "tomography",
    f"{_PACKAGE}.tomography:reconstruct_tomography.prepare",
    "A parallel-beam sinogram, (detectors, angles) or (detectors, angles, slices), or a Data "
    "Exchange HDF5 file with its flat and dark fields and angles.",
    [
        Option(
            "angles",
            str,
            "Degrees: a file, or FIRST:LAST for even steps. 0:180 and 0:360 leave out their end. "
            "[default: 0:180]",
        ),
        Option("angles_first", bool, "The file has a row for each angle.", False),
        Option("size", int, "The image's side."),
        Option("axis", float, "The detector index of the rotation axis."),
        Option("flat", "array", "Counts without the object. The input then holds counts too."),
        Option("dark", "array", "Counts without the beam."),
        Option(
            "transmission",
            bool,
            "What the input holds. [default: estimated]",
            flag="--transmission/--line-integrals",
        ),
        Option("offset", float, "The line integral of air. [default: estimated]"),
        Option("rings", bool, "Remove detector stripes.", True, "--rings/--no-rings"),
        Option("weights", "array", "The weight of each ray, shaped like the sinogram."),
        SIGMA,
    ],
    "pnpjax.cli.scan_inputs:read_sinogram",
    ("auto", "fbp", "tv", "qggmrf"),
)

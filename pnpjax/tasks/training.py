"""Training a denoiser or a prior on a directory of images or cubes, in one call."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pnpjax import io, training
from pnpjax.errors import InputError, require_choice
from pnpjax.io.atomic import PathLike, check_destination
from pnpjax.models.weights import PACKAGED, load_packaged
from pnpjax.operators.fourier import fast_length
from pnpjax.tasks.psf import prepare_psf
from pnpjax.tasks.training_images import read_images
from pnpjax.training import datasets
from pnpjax.training.kernels import PSF_SIZE
from pnpjax.training.recipes import RECIPES, SOLVER_RECIPE, get_architecture

_WARM_UP_FRACTION = 0.02
_CHECKPOINT_INTERVAL = 100


def train_denoiser(
    folder: PathLike,
    output: PathLike,
    *,
    start: PathLike | None = None,
    architecture: str | None = None,
    operator: str | None = None,
    psf: np.ndarray | PathLike | None = None,
    factor: int = 2,
    steps: int = 2000,
    patch: int | None = None,
    batch: int | None = None,
    sigma: tuple[float, float] | None = None,
    rate: float | None = None,
    seed: int = 0,
    on_progress: Callable[[training.Progress], None] | None = None,
) -> dict[str, Any]:
    """Train a denoiser on clean images or cubes, write its weights, and return a report.

    A tenth of the files are held out, and the report gives the gain in PSNR on them, before and
    after. Until the run ends, its state is kept beside `output`, and the same call resumes it
    exactly.

    Args:
        folder: Holds the files, at any depth, in any format and units. Each is mapped to [0, 1].
        output: The `.safetensors` file to write, which `denoise` or `denoise_cube` takes.
        start: Weights to fine-tune: `"default"`, `"constrained"`, `"star-net"`, `"star-net-s"` or
            a file. None starts from random weights.
        architecture: `"unet"` (the default) or `"constrained"`, or for cubes of 16 bands or more
            `"star-net"` or `"star-net-s"`. `start` implies it.
        operator: `"blur"` or `"super-resolution"` trains a prior for `deblur` or
            `reconstruct("super-resolve")` through their solver, by default from `"restoration"`.
        psf: The instrument's kernel, as an array or a file. It implies `"blur"`. Without it, the
            kernels are random.
        factor: The downsampling factor of `"super-resolution"`.
        steps: The number of batches.
        patch: The side of a patch. This and the next three default to the architecture's recipe.
        batch: The number of patches in a batch.
        sigma: The lowest and the highest noise level, as fractions of an image's range.
        rate: The peak learning rate, which falls linearly to zero.
        seed: Chooses the initial weights, the held-out files, the patches and the noise.
        on_progress: Called after each step. Its `validation` is the held-out gain in dB.
    """
    output = _validate_output(output, start)
    operator = operator or (None if psf is None else "blur")
    family = None if operator is None else _build_family(operator, psf, factor)
    start = start or ("restoration" if family else None)
    architecture, model = _load_initial_model(architecture, start)
    if family and architecture != "unet":
        raise InputError(f"operator={operator!r} needs the architecture unet, got {architecture}")
    recipe = SOLVER_RECIPE if family else RECIPES[architecture]
    default_rate = recipe.rate if start is None else recipe.fine_tuning_rate
    low, high = recipe.sigma if sigma is None else sigma
    settings = datasets.Settings(
        steps=steps,
        patch=recipe.patch if patch is None else patch,
        batch=recipe.batch if batch is None else batch,
        sigma=(float(low), float(high)),
        rate=float(default_rate if rate is None else rate),
        seed=seed,
    )
    settings.validate(recipe)
    if family:
        settings = settings._replace(patch=_choose_patch_size(family, settings.patch))

    images, too_small_count = read_images(folder, settings.patch, cubes=recipe.takes_cubes)
    if model is None:
        model = recipe.initialize(jax.random.key(seed))
    if architecture == "unet" and not (family and any(i.shape[2:] == (3,) for i in images)):
        model = model.without_colour()  # training on gray planes would invalidate those weights
    split = datasets.split_validation(images, settings.patch, np.random.default_rng(seed))
    if family:
        task = datasets.build_solver_task(model, family, split, settings)
    else:
        task = datasets.build_denoising_task(model, recipe, split, settings)
    report = {"architecture": architecture, **settings._asdict()}
    report["start"] = None if start is None else Path(start).name
    if family:
        kernel = None if family.psf is None else _compute_digest([family.psf])
        report |= {"operator": operator, "factor": family.factor, "psf_digest": kernel}
    identity = report | {"images": _compute_digest(split[0])}
    checkpoint = io.Checkpoint(get_checkpoint_path(output), identity)
    report |= {"files": len(images), "files_too_small": too_small_count}
    report["held_out_gain_before"] = task.measure_gain(recipe.finish(model))

    def compute_rate(step: Any) -> Any:
        warm_up = (step + 1) / (_WARM_UP_FRACTION * steps)
        return settings.rate * jnp.minimum(warm_up, 1 - step / steps)

    state = training.fit(
        model,
        task.loss,
        task.batches,
        recipe.optimizer(compute_rate),
        steps=steps,
        seed=seed,
        project=recipe.project,
        validate=lambda state: task.measure_gain(recipe.finish(state.model)),
        checkpoint=checkpoint,
        every=_CHECKPOINT_INTERVAL,
        on_progress=on_progress,
    )
    model = recipe.finish(state.model)
    report["held_out_gain"] = task.measure_gain(model)
    io.save_weights(output, model, notes=report)
    checkpoint.path.unlink(missing_ok=True)
    return report


def get_checkpoint_path(output: Path) -> Path:
    """The file that holds the state of an unfinished run."""
    return output.with_name(f"{output.name}.checkpoint")


def _validate_output(output: PathLike, start: PathLike | None) -> Path:
    """`output` as a path, if it is writable and is neither `start` nor a packaged file."""
    output = Path(output).expanduser()
    if output.suffix.lower() != ".safetensors":
        raise InputError(f"cannot write {output}: weights go in a .safetensors file")
    check_destination(output, [*PACKAGED.iterdir(), *([Path(start).expanduser()] if start else [])])
    return output


def _build_family(operator: str, psf: Any, factor: int) -> training.BlurFamily:
    require_choice("operator", operator, ("blur", "super-resolution"))
    if operator == "super-resolution" and factor not in range(2, 9):
        raise InputError(f"factor must be an integer from 2 to 8, got {factor}")
    if psf is not None:
        psf = io.read(psf) if isinstance(psf, str | Path) else np.asarray(psf)
        psf = prepare_psf(psf, tuple(2 * side for side in psf.shape[:2]))[0].astype(np.float32)
    return training.BlurFamily(psf, int(factor) if operator == "super-resolution" else 1)


def _choose_patch_size(family: training.BlurFamily, patch: int) -> int:
    """`patch`, raised to twice the kernel's side and to a length that the operator takes."""
    size = max(patch, 2 * (PSF_SIZE if family.psf is None else max(family.psf.shape)))
    return family.factor * fast_length(-(-size // family.factor))


def _load_initial_model(architecture: str | None, start: PathLike | None) -> tuple[str, Any]:
    """The architecture, and the model to fine-tune if there is one."""
    if architecture is not None:
        require_choice("architecture", architecture, RECIPES)
    if start is None:
        return architecture or "unet", None
    packaged = sorted(file.stem for file in PACKAGED.glob("*.safetensors"))
    if Path(start).suffix.lower() == ".safetensors":
        model = io.load_weights(start)
    elif start in packaged:
        model = load_packaged(start)
    else:
        choices = ", ".join(packaged)
        raise InputError(f"cannot fine-tune {start}; give {choices} or a .safetensors file")
    actual = get_architecture(model)
    if actual is None:
        raise InputError(f"cannot fine-tune {start}: it is none of {', '.join(RECIPES)}")
    if (actual, architecture) == ("star-net", "star-net-s"):
        return "star-net-s", model.with_outliers()
    if architecture not in (None, actual):
        raise InputError(f"{start} has the architecture {actual}, not {architecture}")
    return actual, model


def _compute_digest(images: list[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for image in images:
        digest.update(np.ascontiguousarray(image).data)
    return digest.hexdigest()[:12]

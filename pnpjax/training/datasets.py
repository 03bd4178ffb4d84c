"""From a list of clean images to the loss, the batches and the validation of a training run."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from pnpjax.errors import InputError
from pnpjax.training.cubes import NoisyCubes
from pnpjax.training.patches import NoisyPatches
from pnpjax.training.photos import pack_images
from pnpjax.training.recipes import Recipe
from pnpjax.training.through_solver import BlurFamily, SolverLoss, compute_errors, solve_problems

_VALIDATION_FRACTION = 0.1
_VALIDATION_BATCH_COUNT = 8
_MAX_WINDOW_COUNT = 300

type Split = tuple[list[np.ndarray], list[np.ndarray]]


class Settings(NamedTuple):
    """The numeric options of `train_denoiser`."""

    steps: int
    patch: int
    batch: int
    sigma: tuple[float, float]
    rate: float
    seed: int

    def validate(self, recipe: Recipe) -> None:
        """Raise `InputError` for an option outside its range."""
        for name, minimum in [("steps", 1), ("patch", 8), ("batch", 1)]:
            if getattr(self, name) < minimum:
                raise InputError(f"{name} must be at least {minimum}, got {getattr(self, name)}")
        if self.batch * self.patch**2 > recipe.max_pixels:
            raise InputError(
                f"batch={self.batch} and patch={self.patch} exceed the limit of "
                f"{recipe.max_pixels} pixels"
            )
        if not 0 < self.sigma[0] <= self.sigma[1] <= 1:
            raise InputError(
                f"noise levels are fractions of an image's range (25/255 is 0.098), and need "
                f"0 < low ≤ high ≤ 1, got sigma={self.sigma}"
            )
        if not 0 < self.rate < np.inf:
            raise InputError(f"the learning rate must be positive, got {self.rate}")
        if not 0 <= self.seed < 2**31:
            raise InputError(f"seed must be between 0 and 2³¹ − 1, got {self.seed}")


class TrainingTask(NamedTuple):
    """`loss` and `batches` are arguments of `fit`; `measure_gain(model)` is held out, in dB."""

    loss: Callable[..., Any]
    batches: Callable[[np.random.Generator], Any]
    measure_gain: Callable[[Any], float]


def split_validation(images: list[np.ndarray], patch: int, rng: np.random.Generator) -> Split:
    """Images to train on, and other images to validate on. A single image is split in two."""
    if len(images) > 1:
        images = [images[index] for index in rng.permutation(len(images))]
    else:
        axis = int(np.argmax(images[0].shape[:2]))
        length = images[0].shape[axis]
        if length < 2 * patch:
            raise InputError(
                f"a single image must be {2 * patch} pixels long, to hold out a validation patch"
            )
        images = np.split(images[0], [max(patch, round(_VALIDATION_FRACTION * length))], axis)
    count = max(1, round(_VALIDATION_FRACTION * len(images)))
    return images[count:], images[:count]


def split_channels(images: list[np.ndarray], keep_rgb: bool = False) -> list[np.ndarray]:
    """Each channel as a gray image. A gray image that was saved as RGB counts once."""
    planes = []
    for image in map(np.atleast_3d, images):
        if (image == image[..., :1]).all():
            planes.append(image[..., 0])
        elif keep_rgb and image.shape[2] == 3:
            planes.append(image)
        else:
            planes += list(np.moveaxis(image, 2, 0))
    return planes


def build_denoising_task(
    model: Any, recipe: Recipe, split: Split, settings: Settings
) -> TrainingTask:
    """Gaussian denoising; the gain is over the noisy input."""
    training, validation = split

    def make_source(images: list[np.ndarray], batch_count: int) -> Any:
        options = {"size": settings.patch, "batch": settings.batch, "sigma": settings.sigma}
        if not recipe.takes_cubes:
            return NoisyPatches(split_channels(images), **options)
        count = min(batch_count * settings.batch, _MAX_WINDOW_COUNT)
        return NoisyCubes(
            images, outliers=model.robust, windows=count, seed=settings.seed, **options
        )

    source = make_source(validation, _VALIDATION_BATCH_COUNT)
    batches = [source(np.random.default_rng(index)) for index in range(_VALIDATION_BATCH_COUNT)]

    def measure_gain(model: Any) -> float:
        ratios = [
            np.sum((noisy - clean) ** 2, (0, 1))
            / np.sum((np.asarray(model(noisy, *others)) - clean) ** 2, (0, 1))
            for batch in batches
            for clean, noisy, *others in zip(*batch, strict=True)
        ]
        return float(10 * np.log10(ratios).mean())

    return TrainingTask(recipe.loss, make_source(training, settings.steps), measure_gain)


def build_solver_task(
    model: Any, family: BlurFamily, split: Split, settings: Settings
) -> TrainingTask:
    """Restoration through the solver; the gain is over the operator's initial guess."""
    options = settings.patch, 3 if model.colour else 1, settings.sigma
    training, validation = (
        SolverLoss(pack_images(split_channels(part, model.colour)), family, *options)
        for part in split
    )
    seeds = np.arange(_VALIDATION_BATCH_COUNT * settings.batch).reshape(-1, settings.batch)

    def measure_gain(model: Any) -> float:
        return float(np.mean([_measure_solver_gain(model, validation, row) for row in seeds]))

    return TrainingTask(
        training, lambda rng: rng.integers(2**31, size=settings.batch), measure_gain
    )


@eqx.filter_jit
def _measure_solver_gain(model: Any, loss: SolverLoss, seeds: np.ndarray) -> Any:
    batch = loss.sample_batch(jnp.asarray(seeds))
    guess = jax.vmap(lambda operator, y: operator.initial_guess(y))(batch.operator, batch.y)
    before, after = (
        compute_errors(guess, batch),
        compute_errors(solve_problems(model, batch), batch),
    )
    return 10 * jnp.log10(before / after).mean()

"""How each architecture is trained, for `pnpjax train`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import optax

from pnpjax.denoisers.constrained import ConstrainedDenoiser
from pnpjax.denoisers.unet import UNet
from pnpjax.training import constrained, cubes
from pnpjax.training.losses import denoising_loss
from pnpjax.training.muon import muon
from pnpjax.training.through_solver import NOISE_RANGE
from pnpjax.unrolled.star_net import STARNet


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What `fit` needs for one architecture, and the settings that suit images in [0, 1].

    Attributes:
        initialize: Makes a model from a random key.
        optimizer: Makes the optimizer from a schedule of learning rates.
        rate: The highest learning rate when training from scratch.
        fine_tuning_rate: The same, from trained weights.
        max_pixels: The limit on the pixels in a batch.
        takes_cubes: Whether it trains on whole spectra, and not on each channel as a gray image.
        project: Applied after each step.
        finish: Applied before validating and before saving.
    """

    initialize: Callable[[Any], Any]
    loss: Callable[..., Any]
    optimizer: Callable[[optax.Schedule], optax.GradientTransformation]
    rate: float
    fine_tuning_rate: float
    patch: int
    batch: int
    sigma: tuple[float, float]
    max_pixels: int = 2**22
    takes_cubes: bool = False
    project: Callable[[Any], Any] = lambda model: model
    finish: Callable[[Any], Any] = lambda model: model


def _make_star_net_recipe(robust: bool) -> Recipe:
    return Recipe(
        initialize=lambda key: STARNet(robust=robust, key=key),
        loss=cubes.cube_loss,
        optimizer=cubes.cube_optimizer,
        rate=0.02,
        fine_tuning_rate=0.004,
        patch=24,
        batch=3,
        sigma=(4 / 255, 90 / 255),
        max_pixels=2**18,
        takes_cubes=True,
    )


RECIPES = {
    "unet": Recipe(
        initialize=lambda key: UNet(key=key),
        loss=denoising_loss,
        optimizer=lambda schedule: muon(schedule, decay=0.03),
        rate=6e-3,
        fine_tuning_rate=6e-4,
        patch=64,
        batch=8,
        sigma=(0.5 / 255, 80 / 255),
    ),
    "constrained": Recipe(
        initialize=lambda key: ConstrainedDenoiser(key=key),
        loss=constrained.loss,
        optimizer=constrained.optimizer,
        rate=1e-3,
        fine_tuning_rate=1e-4,
        patch=40,
        batch=4,
        sigma=(5 / 255, 40 / 255),
        project=constrained.project,
        finish=constrained.finish,
    ),
    "star-net": _make_star_net_recipe(robust=False),
    "star-net-s": _make_star_net_recipe(robust=True),
}


SOLVER_RECIPE = dataclasses.replace(
    RECIPES["unet"], rate=1.5e-3, fine_tuning_rate=3e-4, patch=96, batch=3, sigma=NOISE_RANGE
)
"""The settings for training a U-Net through the solver; `SolverLoss` replaces its loss."""


def get_architecture(model: Any) -> str | None:
    """The key of the model's recipe, if it has one."""
    if isinstance(model, STARNet):
        return "star-net-s" if model.robust else "star-net"
    return {UNet: "unet", ConstrainedDenoiser: "constrained"}.get(type(model))

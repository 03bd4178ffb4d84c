"""One training loop for every learned model, and the parts that train a denoiser with it."""

from pnpjax.training.loop import Progress, TrainingState, fit
from pnpjax.training.losses import denoising_loss
from pnpjax.training.muon import muon
from pnpjax.training.patches import NoisyBatch, NoisyPatches, Patches
from pnpjax.training.photos import pack_images
from pnpjax.training.through_solver import BlurFamily, SolverLoss

__all__ = [
    "BlurFamily",
    "NoisyBatch",
    "NoisyPatches",
    "Patches",
    "Progress",
    "SolverLoss",
    "TrainingState",
    "denoising_loss",
    "fit",
    "muon",
    "pack_images",
]

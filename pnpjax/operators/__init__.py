"""Linear forward models. Each is a pytree, so `jit`, `vmap` and `grad` reach its arrays."""

from pnpjax.operators import fourier
from pnpjax.operators.base import Composition, Identity, LinearOperator
from pnpjax.operators.blocks import Blocks
from pnpjax.operators.blur import Blur, blur_and_downsample, gaussian_psf
from pnpjax.operators.convolution import Convolution
from pnpjax.operators.differences import FiniteDifference
from pnpjax.operators.function import Function, check_adjoint
from pnpjax.operators.matrix import Matrix
from pnpjax.operators.mri import MaskedFourier, Sense
from pnpjax.operators.radon import Radon
from pnpjax.operators.sampling import Crop, Downsample, Mask
from pnpjax.operators.snapshot import Snapshot
from pnpjax.operators.stack import Stack

__all__ = [
    "Blocks",
    "Blur",
    "Composition",
    "Convolution",
    "Crop",
    "Downsample",
    "FiniteDifference",
    "Function",
    "Identity",
    "LinearOperator",
    "Mask",
    "MaskedFourier",
    "Matrix",
    "Radon",
    "Sense",
    "Snapshot",
    "Stack",
    "blur_and_downsample",
    "check_adjoint",
    "fourier",
    "gaussian_psf",
]

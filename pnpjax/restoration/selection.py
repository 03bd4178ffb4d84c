"""Choosing the prior and the weight of a deblurring by cross-validation on withheld pixels."""

from typing import Any, NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float

from pnpjax import tuning
from pnpjax._arrays import Scalar
from pnpjax.deconvolution.noise_model import estimate_from_sample
from pnpjax.denoisers.noise_level import estimate_sample_sigma
from pnpjax.estimation.residual import MAX_WHITE_CORRELATION
from pnpjax.fidelity import LeastSquares
from pnpjax.operators import Blur, Mask
from pnpjax.restoration.blur import BlurProblem, pad_psf_to_grid
from pnpjax.restoration.pipeline import Solve
from pnpjax.restoration.regularized import Chain, Ensemble, FluxCorrected, RegularizedADMM
from pnpjax.solvers.annealed import solve_gradient_tikhonov

Image = Float[np.ndarray, "_ _ c"]

FINAL_STEPS = 100
_TRIAL_STEPS = 30
_OCTAVES = -2, -1, 0, 1, 2, 3
_TYPICAL_WEIGHT = 0.25
_BORDER_START_WEIGHT = 4.0  # times the typical lam
_MAX_FAINT_NOISE, _MAX_NARROW_PSF_FRACTION = 0.005, 1 / 9
_WINDOW_SIDE = 256
# With pixels withheld no data step is exact, and the denoiser's few steps need accurate ones.
_CG_STEPS, _DENOISER_CG_STEPS = 3, 12
# Validation errors are mostly noise, so smaller relative differences are ties.
_WEIGHT_TOLERANCE, _PRIOR_TOLERANCE = 0.002, 0.005
_MAX_POINT_SOURCE_SLOPE = 1.3
_MIN_DARK_FRACTION = 0.1
_MAX_CORRECTION_NOISE_GAIN = 0.1
_FLUX_BIAS, _MAX_SPARSE_THRESHOLD = 0.75, 40.0  # times the background noise


class _Trial(NamedTuple):
    error: float
    solve: RegularizedADMM


class Selector:
    """Chooses a solve for a problem, on its most detailed 256² window.

    Args:
        problem: The problem, with outliers repaired and an unpadded PSF.
        noise: Its normalized noise level, with the floor applied.
    """

    def __init__(self, problem: BlurProblem, noise: float) -> None:
        self.scaling, self.noise = problem.scaling, noise
        self.is_correlated = bool(np.mean(problem.noise.correlation) > MAX_WHITE_CORRELATION)
        self.window = crop_detailed_window(
            problem.replace(y=problem.normalize())
        ).drop_variance_weights()
        y, psf = self.window.y, self.window.psf
        spectrum = estimate_from_sample(np.float32(y), psf)
        self.error = max(float(spectrum.error), noise)
        self.has_points = bool(spectrum.slope < _MAX_POINT_SOURCE_SLOPE)
        self.zero = self.scaling.normalize(np.zeros(1)).item()
        self.background = float(np.quantile(_average_blocks(y), 0.05))
        # x ≥ 0 matters where the error reaches zero. A negative background rules it out.
        is_dark = np.mean(y < self.zero + self.error / 2) > _MIN_DARK_FRACTION
        self.has_active_bound = bool(is_dark and self.background > self.zero - noise)
        self.typical_lam = _TYPICAL_WEIGHT * noise**2 / self.error

    def select_tv(self, lam: float | None) -> tuple[Solve, dict[str, Any]]:
        """Unconstrained TV at `lam`, in the input's units, or at the best validated weight."""
        if lam is None:
            solve = self._search_tv_weights([-np.inf]).solve
        else:
            solve = self._build_tv_solve(FINAL_STEPS, lam / self.scaling.contrast, -np.inf)
        return solve, self._describe_solve(solve)

    def add_tv_start(self, solve: Solve, problem: BlurProblem) -> Solve:
        """`solve`, preceded by TV where a linear start leaves errors that a denoiser would keep.

        Those are the ringing around a clipped source, which can be many times brighter than the
        image's range, and the ghosts of an unknown border under faint noise or a wide PSF.
        """
        is_wide = max(np.divide(problem.psf.shape, problem.y.shape[:2])) > _MAX_NARROW_PSF_FRACTION
        if problem.clipping is not None and problem.clipping.max() > 0:
            is_signed = np.quantile(self.window.y, 0.01) < self.zero - 3 * self.noise
            lam, lower = self.typical_lam, -np.inf if is_signed else self.zero
        elif problem.boundary == "unknown" and (is_wide or self.noise < _MAX_FAINT_NOISE):
            lam, lower = _BORDER_START_WEIGHT * self.typical_lam, -np.inf
        else:
            return solve
        return Chain(self._build_tv_solve(_TRIAL_STEPS, lam, lower), solve)

    def needs_validation(self) -> bool:
        """Whether the scene is dark or point-like, so that a convex prior may beat the network."""
        return self.has_points or self.has_active_bound

    def select_prior(self, learned: Solve) -> tuple[Solve, dict[str, Any]]:
        """The best of `learned`, TV and the sparse prior, with or without x ≥ 0."""
        bounds = [-np.inf, self.zero] if self.has_active_bound else [-np.inf]
        trials = [self._search_tv_weights(bounds)]
        if self.has_points:
            trials.append(self._validate_sparse_prior())
        best = min(trials, key=lambda trial: trial.error)
        ratio = self._validate_solves([learned], _DENOISER_CG_STEPS)[0] / best.error
        report, lower = self._describe_solve(best.solve), trials[0].solve.lower
        if not ratio < 1 + _PRIOR_TOLERANCE:
            solve = best.solve
        elif ratio < 1 - _PRIOR_TOLERANCE:
            solve = Ensemble((learned,), lower)
            report = {"lower": 0.0} if np.isfinite(np.asarray(lower)) else {}
        else:  # the error of the mean of two estimates is at most their mean error
            solve = Ensemble((learned, best.solve), lower)
            report["prior"] = f"restoration + {best.solve.prior}"
        if self.has_points:
            noise_gain = np.sum(self.window.psf**2)
            solve = FluxCorrected(solve, min(1, _MAX_CORRECTION_NOISE_GAIN / noise_gain))
        return solve, report

    def _search_tv_weights(self, bounds: list[float]) -> _Trial:
        """Try each weight with the last bound, and the typical weight with the other bounds."""
        # Correlated noise is partly predictable even across a guard, which favors low weights.
        grid = [octave for octave in _OCTAVES if octave >= 0 or not self.is_correlated]
        pairs = [(octave, bounds[-1]) for octave in grid] + [(0, bound) for bound in bounds[:-1]]
        octaves, lowers = np.transpose(pairs)
        solves = [
            self._build_tv_solve(_TRIAL_STEPS, self.typical_lam * 2.0**octave, lower)
            for octave, lower in pairs
        ]
        errors = self._validate_solves(solves, _CG_STEPS)
        # Ties go to the typical weight, and to the bound.
        scores = errors * (1 + _WEIGHT_TOLERANCE * (np.abs(octaves) + (lowers < bounds[-1])))
        best = int(np.argmin(scores))
        octave, neighbors = octaves[best], slice(best - 1, best + 2)
        if 0 < best < len(grid) - 1 and np.isfinite(scores[neighbors]).all():
            curvature, slope, _ = np.polyfit(octaves[neighbors], scores[neighbors], 2)
            octave = -slope / (2 * curvature)
        lam = self.typical_lam * 2**octave
        return _Trial(errors[best], self._build_tv_solve(FINAL_STEPS, lam, lowers[best]))

    def _build_tv_solve(self, steps: int, lam: float, lower: float) -> RegularizedADMM:
        values = [self.typical_lam, self.error, self.error, lam, lower]
        return RegularizedADMM("tv", steps, *np.array(values, self.window.y.dtype))

    def _validate_sparse_prior(self) -> _Trial:
        """The l1 prior, at a weight that bright sources do not influence.

        Each source loses lam / ‖psf‖² of its flux, which is kept below its photometric error.
        """
        background_noise = min(estimate_sample_sigma(self.window.y), self.noise) or self.noise
        lam = _FLUX_BIAS * background_noise * np.linalg.norm(self.window.psf)
        threshold = min(self.error, _MAX_SPARSE_THRESHOLD * background_noise)
        values = [self.typical_lam, self.error, threshold, lam, self.background]
        solve = RegularizedADMM("sparse", FINAL_STEPS, *np.array(values, self.window.y.dtype))
        return _Trial(self._validate_solves([solve], _CG_STEPS)[0], solve)

    def _validate_solves(self, solves: list[Any], cg_steps: int) -> np.ndarray:
        """The weighted mean squared error of each solve on withheld, unclipped pixels."""
        window, y = self.window, self.window.y
        operator = Blur(
            pad_psf_to_grid(window.psf, y.shape, window.boundary), y.shape, window.boundary
        )
        if window.weights is not None or window.clipping is not None:
            weights = np.ones_like(y) if window.weights is None else window.weights
            roots = np.sqrt(
                weights if window.clipping is None else weights * (window.clipping == 0)
            )
            operator, y = Mask(roots) @ operator, roots * y
        data = LeastSquares(operator, y, cg_steps=cg_steps)
        withheld, noise = tuning.Withheld(guard=int(self.is_correlated)), np.float32(self.noise)
        errors = [_compute_error(withheld, solve, data, noise) for solve in solves]
        return np.nan_to_num(np.asarray(errors), nan=np.inf)

    def _describe_solve(self, solve: RegularizedADMM) -> dict[str, Any]:
        contrast = self.scaling.contrast
        report = {"prior": solve.prior, "lam": float(solve.lam) * contrast, "steps": solve.steps}
        if np.isfinite(np.asarray(solve.lower)):
            lower = self.scaling.denormalize(np.asarray(solve.lower), float).item()
            report["lower"] = round(lower / contrast, 6) * contrast
        return report


def crop_detailed_window(problem: BlurProblem) -> BlurProblem:
    """The window of a large image with the most gradient energy, or a small image whole."""
    sides = [max(_WINDOW_SIDE, 2 * side) for side in problem.psf.shape]
    if problem.y.shape[0] * problem.y.shape[1] <= 1.5 * sides[0] * sides[1]:
        return problem
    energy = (np.diff(_average_blocks(problem.y), axis=0) ** 2).sum(axis=2)
    window = []
    for axis, side in enumerate(sides):
        box = np.ones(min(side // 8, energy.shape[axis]))
        first = int(np.convolve(energy.sum(axis=1 - axis), box, "valid").argmax())
        energy = energy.take(range(first, first + len(box)), axis)
        window.append(slice(8 * first, 8 * first + side))
    return problem.crop((window[0], window[1])).replace(boundary="unknown")


def _average_blocks(y: Image) -> Image:
    """The means of 8×8 blocks."""
    rows, columns = y.shape[0] // 8, y.shape[1] // 8
    strips = y[: 8 * rows, : 8 * columns].reshape(rows, 8, -1).mean(axis=1)
    return strips.reshape(rows, columns, 8, y.shape[2]).mean(axis=2)


@eqx.filter_jit
def _compute_error(
    withheld: tuning.Withheld, solve: Solve, data: LeastSquares, noise: Scalar
) -> Array:
    return withheld(lambda rest: solve(rest, solve_gradient_tikhonov(rest, noise)), data)

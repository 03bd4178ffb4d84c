"""The one solve of every image job: normalize, tile, solve, check the residual, denormalize."""

import functools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from pnpjax._arrays import as_inexact
from pnpjax._module import Module
from pnpjax._threads import limit_blas_threads
from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.errors import InputError
from pnpjax.fidelity import DataTerm
from pnpjax.restoration.convergent import build_convergent_solve
from pnpjax.restoration.layout import Layout
from pnpjax.restoration.problem import Problem
from pnpjax.restoration.report import Report
from pnpjax.restoration.scaling import Scaling
from pnpjax.tiling.progress import track
from pnpjax.tiling.tiles import Tiling, map_tiles, plan_shared_tiles
from pnpjax.tiling.windowed import Window

Solve = Callable[[Any, Array], Array]
Plan = tuple[Problem, Solve, dict[str, Any]]

MAX_TILE_VALUES = 2**20
_MAX_RESIDUAL_RATIO = 4  # to the noise level


class ResidualWarning(UserWarning):
    """The residual of a result is far above the noise level: the forward model does not fit."""


def restore(problem: Problem, solve: Solve) -> tuple[Any, dict[str, Any]]:
    """The image by `solve(data, start)`, and `compute_levels` in the units of the input.

    A large problem is solved in overlapping tiles. The function takes `jit`, `vmap` and `grad`.
    """
    normalized, tiling, levels = normalize_problem(problem), plan_tiles(problem), []

    def read_tile(window: Window) -> Problem | None:
        tile = normalized.crop(window)
        return None if tile.is_solved else tile.pad(tiling)

    def finish_tile(window: Window, tile: Any, result: Any) -> Any:
        if result is None:
            return normalized.y[window]
        levels.append(result[1])
        return result[0] if tile.extent is None else tiling.crop_tile(result[0])

    if len(tiling.windows) == 1:  # the result need not lie on the grid of `y`
        (window,) = tiling.windows
        tile = read_tile(window)
        x = finish_tile(window, tile, tile and jax.device_get(_TileSolve(solve)(tile)))
    else:
        x = map_tiles(_TileSolve(solve), tiling, read_tile, finish_tile, stage="Solving tiles")
    contrast = np.float64(1) * problem.scaling.contrast  # it may overflow float32
    means = jax.tree.map(lambda *values: sum(values) / len(values), *levels) if levels else {}
    return problem.denormalize(x), {name: level * contrast for name, level in means.items()}


def normalize_problem(problem: Problem) -> Problem:
    """The problem in normalized units, of which each tile is a `crop`."""
    # Python floats are static under jit, so each new noise level would compile again.
    noise = jax.tree.map(as_inexact, NoiseModel(problem.unit_sigma))
    # The margin is static too, and depends on the size of a PSF.
    return problem.replace(y=problem.normalize(), noise=noise, scaling=Scaling(0, 1), margin=None)


def plan_tiles(problem: Problem) -> Tiling:
    """The tiles in which `restore` solves `problem`."""
    if problem.margin is None:
        return Tiling(problem.y.shape, max(problem.y.shape[:2]))
    side = max(math.isqrt(MAX_TILE_VALUES // problem.values_per_pixel), 6 * problem.margin)
    plan = plan_shared_tiles if problem.shares_tiles else Tiling
    return plan(problem.y.shape, side, problem.margin, problem.margin // 2)


class PreparedJob(Module):
    """A job after estimation: a pytree callable `y -> x` that takes `jit`, `vmap` and `grad`.

    The noise model, scaling, masks and solver settings stay those of the `y` that it was
    prepared on. On that `y` it equals the job.

    Args:
        y: The job's input.
        solves: A pair of a `Problem` and its `solve(data, start) -> x` for each part of `y`.
        report: What estimation found. `"method"` names the solve in error messages.
        layout: The map between `y` and the problems. By default `y` is the one problem's.
    """

    y: Any
    solves: tuple[tuple[Problem, Solve], ...]
    layout: Layout
    report: Report = eqx.field(static=True)

    def __init__(
        self,
        y: Any,
        solves: Sequence[tuple[Problem, Solve]],
        report: Mapping[str, Any],
        layout: Layout | None = None,
    ) -> None:
        self.y, self.solves, self.layout = y, tuple(solves), layout or Layout()
        noises = [problem.noise for problem, _ in solves]
        estimates = Report.stack([{"sigma": n.level, "noise": n.to_dict()} for n in noises])
        self.report = Report(method=report["method"]) | estimates | report

    def __call__(self, y: ArrayLike) -> Array:
        y = as_inexact(y)
        if y.shape != self.y.shape:
            raise InputError(f"y has shape {y.shape}, but the job was prepared for {self.y.shape}")
        parts = zip(self.solves, self.layout.split(y), strict=True)
        results = [restore(problem.replace(y=part), solve)[0] for (problem, solve), part in parts]
        return jnp.asarray(self.layout.merge(results, y))

    def run(self) -> tuple[np.ndarray, Report]:
        """The result for the prepared `y`, and the report with its residual.

        It raises `InputError` if the solve failed, and issues a `ResidualWarning` if the residual
        is over 4 times the noise level.
        """
        results, all_levels, report = [], [], self.report
        for problem, solve in track(self.solves, "Solving"):
            x, levels = restore(problem, solve)
            if not np.isfinite(x).all():
                raise InputError(f"method={report.method!r} diverged: it returned NaN or infinity")
            results.append(x)
            all_levels.append(levels)
            report = report | _check_residual(problem, levels)
        if "warning" in report:
            packages = str(Path(__file__).parents[1]), str(Path(eqx.__file__).parent)
            warnings.warn(report["warning"], ResidualWarning, skip_file_prefixes=packages)
        return self.layout.merge(results, self.y), report | Report.stack(all_levels)


def make_convergent(job: PreparedJob) -> PreparedJob:
    """`job` with a certified minimization after each solve, and the certificates in its report."""
    solves, reports = [], []
    for problem, initializer in job.solves:
        solve = build_convergent_solve(initializer, problem.unit_sigma)
        tiling = plan_tiles(problem)
        tile = normalize_problem(problem).crop(tiling.windows[0]).pad(tiling)
        solves.append((problem, solve))
        reports.append(solve.build_report(tile.build_data_term()))
    report = job.report | Report.stack(reports) | {"method": "convergent"}
    return PreparedJob(job.y, solves, report, job.layout)


def define_job[**Arguments](
    prepare: Callable[Arguments, PreparedJob],
) -> Callable[Arguments, tuple[np.ndarray, Report]]:
    """A decorator for `prepare`: the result runs the job, and its `.prepare` only estimates."""
    prepare = limit_blas_threads()(prepare)

    @functools.wraps(prepare)
    def run_job(*args: Arguments.args, **kwargs: Arguments.kwargs) -> tuple[np.ndarray, Report]:
        return prepare(*args, **kwargs).run()

    run_job.prepare = prepare  # pyright: ignore[reportAttributeAccessIssue]
    return run_job


def _check_residual(problem: Problem, levels: dict[str, Any]) -> dict[str, str]:
    residual, sigma = levels.get("residual", 0), levels.get("sigma", problem.noise.level)
    if residual <= _MAX_RESIDUAL_RATIO * max(sigma, problem.model_error * problem.scaling.contrast):
        return {}
    return {
        "warning": f"the residual ({residual:.3g}) is far above the noise level ({sigma:.3g}), so "
        "the result is unreliable; check the forward model (PSF, mask, geometry) and sigma"
    }


class _TileSolve(Module):
    solve: Solve

    @eqx.filter_jit
    def __call__(self, tile: Problem) -> tuple[Array, dict[str, Array]]:
        data: DataTerm = tile.build_data_term()
        x = self.solve(data, tile.compute_start(data))
        return tile.extract_image(x), tile.compute_levels(data, x)

"""Estimation for the iterative methods of `deblur`: from an image to a problem and its solve."""

import numpy as np
from jaxtyping import Float

from pnpjax.estimation import estimate_noise
from pnpjax.estimation.boundary import has_periodic_boundary
from pnpjax.estimation.psf import Kernel
from pnpjax.priors import Cycled
from pnpjax.restoration.blur import BlurProblem
from pnpjax.restoration.defaults import DEFAULTS
from pnpjax.restoration.defects import find_defects
from pnpjax.restoration.methods import Method, is_solver_trained, load_prior
from pnpjax.restoration.pipeline import Plan
from pnpjax.restoration.scaling import Scaling, compute_floor_factor
from pnpjax.restoration.selection import Selector


def plan_deblurring(
    y: Float[np.ndarray, "h w c"],
    psf: Kernel,
    method: Method,
    lam: float | None,
    sigma: float | None,
) -> Plan:
    """The problem, its solve and their report, for a validated gray or RGB image."""
    noise = estimate_noise(y, psf=psf, sigma=sigma)
    defects = find_defects(y, noise, psf)
    scaling = Scaling.from_image(defects.repaired, shared=True)
    normalized = scaling.normalize(defects.repaired)
    boundary = "periodic" if has_periodic_boundary(normalized, psf) else "unknown"
    problem = BlurProblem(y, scaling, noise, psf, boundary, **defects.fields)

    prior = "restoration" if method in ("auto", "pnp", "tv") else method
    is_trained = is_solver_trained(prior)
    defaults = DEFAULTS["deblur" if is_trained else "deblur-denoiser"]
    defaults = defaults.scale_floors(compute_floor_factor(normalized))
    level = max(problem.unit_sigma, defaults.min_noise)
    selector = Selector(problem.replace(y=defects.repaired), level)
    if method == "tv":
        problem, (solve, report) = problem.drop_variance_weights(), selector.select_tv(lam)
    else:
        name, denoiser = load_prior(prior)
        solve = defaults.build_solve(denoiser if is_trained else Cycled(denoiser), level)
        report = {"prior": name, "steps": defaults.steps}
        solve = selector.add_tv_start(solve, problem)
        if method == "auto" and selector.needs_validation():
            # Validation runs without variance weights, which slow the data step of convex priors.
            problem, (solve, choice) = problem.drop_variance_weights(), selector.select_prior(solve)
            report |= choice
    problem = problem.fit_to_tiles()
    report |= {"boundary": problem.boundary, "noise_correlation": np.mean(noise.correlation)}
    return problem, solve, report | defects.report

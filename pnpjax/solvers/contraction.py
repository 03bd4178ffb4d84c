"""Contraction factors for a strongly convex data term and a denoiser with a Lipschitz residual."""

import math


def compute_fbs_factor(step: float, mu: float, lipschitz: float, eps: float) -> float:
    """The Lipschitz constant of a step of FBS: (1 + eps)·max(|1 − step·mu|, |1 − step·L|).

    Example:
        >>> compute_fbs_factor(0.5, mu=1.0, lipschitz=3.0, eps=0.5)
        0.75
    """
    return (1 + eps) * max(abs(1 - step * mu), abs(1 - step * lipschitz))


def compute_drs_factor(rho: float, mu: float, lipschitz: float, eps: float) -> float:
    """The Lipschitz constant of a step of DRS or ADMM, as a map of z = x + u.

    The step is z ← w − R(2w − z), with w the data step. If z moves by 1, then w moves by some t
    between q = rho/(rho + L) and p = rho/(rho + mu), and 2w − z by at most √(a − b t²), where
    a = 1 − 4pq/(p + q) and b = 4/(p + q) − 4. The factor is the largest t + eps·√(a − b t²).
    A linear denoiser attains it. It never exceeds the factor of Ryu et al., which is 0.7 here:

    Example:
        >>> round(compute_drs_factor(0.5, mu=1.0, lipschitz=math.inf, eps=0.5), 3)
        0.612
    """
    p, q = rho / (rho + mu), rho / (rho + lipschitz)
    a, b = 1 - 4 * p * q / (p + q), 4 / (p + q) - 4
    t = min(max(math.sqrt(max(a, 0) / (b + (eps * b) ** 2)), q), p) if b > 0 else p
    return t + eps * math.sqrt(max(a - b * t**2, 0))


def compute_max_rho(mu: float, lipschitz: float, eps: float) -> float:
    """The `rho` at which `compute_drs_factor` reaches 1."""
    if eps == 0:
        return math.inf
    # Bisect between the limit of Ryu et al., which holds for any L, and the limit for L = mu.
    low, high = mu * (1 - eps) * (1 + 2 * eps) / eps, mu * (1 + eps) / eps
    for _ in range(60):
        middle = math.sqrt(low * high)
        low, high = (
            (middle, high) if compute_drs_factor(middle, mu, lipschitz, eps) < 1 else (low, middle)
        )
    return low

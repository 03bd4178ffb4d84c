"""Solvers. Each is an `init` and a `step`, and `iterate` runs them all."""

from pnpjax.solvers.admm import ADMM, admm
from pnpjax.solvers.annealed import AnnealedADMM, AnnealedHQS
from pnpjax.solvers.certificate import Certificate, certify
from pnpjax.solvers.consensus import ConsensusADMM
from pnpjax.solvers.driver import Solver, iterate
from pnpjax.solvers.drs import DRS, drs
from pnpjax.solvers.gap import GAP, AcceleratedGAP, gap
from pnpjax.solvers.gradient_step import GradientStep, gradient_step
from pnpjax.solvers.hqs import HQS, hqs
from pnpjax.solvers.hypotheses import Hypothesis
from pnpjax.solvers.ista import FISTA, ISTA, fista, ista
from pnpjax.solvers.lms import LMS
from pnpjax.solvers.primal_dual import PrimalDual, primal_dual
from pnpjax.solvers.red import RED, red
from pnpjax.solvers.schedules import make_annealing_schedule
from pnpjax.solvers.solution import Solution, Status
from pnpjax.solvers.splitting import Options
from pnpjax.solvers.stopping import Optimality

__all__ = [
    "ADMM",
    "DRS",
    "FISTA",
    "GAP",
    "HQS",
    "ISTA",
    "LMS",
    "RED",
    "AcceleratedGAP",
    "AnnealedADMM",
    "AnnealedHQS",
    "Certificate",
    "ConsensusADMM",
    "GradientStep",
    "Hypothesis",
    "Optimality",
    "Options",
    "PrimalDual",
    "Solution",
    "Solver",
    "Status",
    "admm",
    "certify",
    "drs",
    "fista",
    "gap",
    "gradient_step",
    "hqs",
    "ista",
    "iterate",
    "make_annealing_schedule",
    "primal_dual",
    "red",
]

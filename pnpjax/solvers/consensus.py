"""ADMM for an objective with more than two terms, or with terms on a transform of the unknown."""

from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp

from pnpjax._arrays import Scalar, Signal, norm, safe_sqrt
from pnpjax.operators.base import refine
from pnpjax.solvers.blocks import Block, find_output_index, sum_squares
from pnpjax.solvers.driver import Record
from pnpjax.solvers.objective import record_objective
from pnpjax.solvers.splitting import Splitting
from pnpjax.solvers.stopping import Optimality


class Split(NamedTuple):
    z: Signal
    multiplier: Signal  # rho·u, which keeps its meaning when rho changes
    warm: Any


class ConsensusState(NamedTuple):
    x: Signal
    consensus: Signal
    splits: tuple[Split, ...]
    data_warm: Any


class ConsensusADMM(Splitting):
    """The `init` and `step` of `admm` for Σ gᵢ(Kᵢx), with one variable zᵢ = Kᵢx per term.

        w ← argmin Σ ρᵢ‖Kᵢw − zᵢ + uᵢ‖²;   zᵢ ← prox_{gᵢ/ρᵢ}(Kᵢw + uᵢ);   uᵢ ← uᵢ + Kᵢw − zᵢ

    With ρᵢ = rho/‖Kᵢ‖², a few steps of conjugate gradients solve for w. If every Kᵢ is the
    identity, the first data term has no variable, and w is its prox at the mean of zᵢ − uᵢ. Afonso,
    Bioucas-Dias and Figueiredo, "An augmented Lagrangian approach to the constrained optimization
    formulation of imaging inverse problems" (2011).
    """

    _blocks: tuple[Block | None, tuple[Block, ...]] | None = eqx.field(default=None, repr=False)

    def prepare(self) -> Self:
        if self._blocks is not None:
            return self
        return type(self)(self.data, self.prior, self._get_blocks())

    def state_at(self, x: Signal) -> ConsensusState:
        first, blocks = self._get_blocks()
        outputs = [block.operator(x) for block in blocks]
        splits = tuple(
            Split(z, jnp.zeros_like(z), block.term.warm_start(z))
            for block, z in zip(blocks, outputs, strict=True)
        )
        return ConsensusState(x, x, splits, None if first is None else first.term.warm_start(x))

    def step(
        self, state: ConsensusState, lam: Scalar, rho: Scalar
    ) -> tuple[ConsensusState, Record]:
        first, blocks = self._get_blocks()
        pairs, w = list(zip(blocks, state.splits, strict=True)), state.consensus
        back = jnp.asarray(
            sum(b.apply_adjoint(s.z / b.gain - s.multiplier / rho, w) for b, s in pairs)
        )
        if first is None:

            def apply_normal(x: Signal) -> Signal:
                return jnp.asarray(
                    sum(b.apply_adjoint(b.operator.apply(x), x) / b.gain for b in blocks)
                )

            w, data_warm = refine(apply_normal, back, w, 0.0, w, None), None
        else:
            count = len(blocks)
            w, data_warm = first.apply_prox(back / count, lam, 1 / (count * rho), state.data_warm)

        splits, squared_residual, prior_gradient = [], 0.0, jnp.zeros_like(w)
        for block, split in pairs:
            output, t = block.operator.apply(w), block.gain / rho
            z, warm = block.apply_prox(output + t * split.multiplier, lam, t, split.warm)
            splits.append(Split(z, split.multiplier + (output - z) / t, warm))
            squared_residual += sum_squares(output - z, z - split.z) / block.gain
            if block.is_prior:
                prior_gradient += block.apply_adjoint(splits[-1].multiplier, w)

        index = find_output_index(blocks)
        x = w if index is None else splits[index].z
        record = {
            "residual": safe_sqrt(jnp.asarray(squared_residual)),
            "change": norm(x - state.x),
            "optimality": Optimality(
                rho, jnp.where(jnp.greater(lam, 0), norm(prior_gradient) / rho, 0)
            ),
            **record_objective(self.data, self.prior, x, x, x, lam, rho),
        }
        return ConsensusState(x, w, tuple(splits), data_warm), record

    def _get_blocks(self) -> tuple[Block | None, tuple[Block, ...]]:
        """The block whose prox gives w, if any, and the blocks that have a variable."""
        if self._blocks is not None:
            return self._blocks
        like = self.data.initial_guess()
        blocks = [Block(summand, like, False) for summand in self.data.get_summands()]
        blocks += [Block(summand, like, True) for summand in self.prior.get_summands()]
        if all(block.is_plain for block in blocks):
            return blocks[0], tuple(blocks[1:])
        return None, tuple(blocks)

"""The history of a solve, a fit or a sweep."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from pnpjax.errors import InputError, require_choice
from pnpjax.plot.figures import create_figure, escape_mathtext

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from pnpjax.solvers import Solution
    from pnpjax.tuning import Fit, Sweep

_MAX_CURVES = 32  # of one parameter; a network has thousands of entries


def convergence(
    solutions: "Solution | Mapping[str, Solution]", quantities: Sequence[str] | None = None
) -> "Figure":
    """One panel for each recorded quantity, or for those named, against the step.

    Several solutions, given by their labels, share the panels. A positive quantity that spans
    more than a decade gets a logarithmic axis.

    >>> import pnpjax as pj
    >>> data = pj.LeastSquares(pj.operators.Identity((4,)), np.arange(4.0))
    >>> solution = pj.admm(data, pj.priors.L1(), lam=0.5, rho=1.0, steps=9)
    >>> convergence(solution, ["residual"]).axes[0].get_ylabel()
    'residual'
    """
    labeled = solutions if isinstance(solutions, Mapping) else {"": solutions}
    recorded = list(dict.fromkeys(name for s in labeled.values() for name in s.history))
    quantities = quantities or recorded
    if not quantities:
        raise InputError("there is no history to show")
    for name in quantities:
        require_choice("quantity", name, recorded)
    figure, grid = create_figure(1, len(quantities))
    for axes, name in zip(grid.flat, quantities, strict=True):
        plotted = []
        for index, (label, solution) in enumerate(labeled.items()):
            if name in solution.history:
                values = np.asarray(solution.history[name])
                # A solve under vmap has its batch axes before the steps.
                values = np.moveaxis(values, np.ndim(solution.steps), 0)
                values = values.reshape(len(values), -1)
                lines = axes.plot(np.arange(1, len(values) + 1), values, color=f"C{index}")
                lines[0].set_label(escape_mathtext(label))
                plotted.append(values[np.isfinite(values) & (values != 0)])
        values = np.concatenate(plotted)
        if values.size and 0 < 10 * values.min() < values.max():
            axes.set_yscale("log")
        axes.set(xlabel="step", ylabel=escape_mathtext(name))
        axes.locator_params(axis="x", integer=True)
        axes.grid(alpha=0.3)
        if isinstance(solutions, Mapping):
            axes.legend()
    return figure


def tuning(result: "Fit | Sweep") -> "Figure":
    """The loss and each parameter against the step of a fit, or the loss over a sweep's grid.

    A sweep gets one panel per parameter, with the minimum loss over the others, and a map if there
    are exactly two. The best point is marked.

    Example:
        >>> from pnpjax.tuning import Sweep
        >>> lams = np.array([0.1, 1.0, 10.0])
        >>> sweep = Sweep({"lam": 1.0}, 2.0, {"lam": lams}, np.array([3.0, 2.0, 4.0]))
        >>> tuning(sweep).axes[0].get_xscale()
        'log'
    """
    from pnpjax.tuning import Fit  # the other plots should not wait for Optax

    return (_plot_fit if isinstance(result, Fit) else _plot_sweep)(jax.device_get(result))


def _plot_fit(result: "Fit") -> "Figure":
    figure, (panels,) = create_figure(1, 1 + len(result.params), size=(3.8, 3))
    best = np.nanargmin(result.losses)
    panels[0].plot(result.losses, ".-", best, result.losses[best], "o")
    panels[0].set(
        xlabel="step", ylabel="loss", yscale=_choose_axis_scale(np.asarray(result.losses))
    )
    for panel, (name, path) in zip(panels[1:], result.params.items(), strict=True):
        entries = _flatten_entries(path)[:, :_MAX_CURVES]
        panel.plot(entries, ".-")
        panel.set(xlabel="step", ylabel=escape_mathtext(name), yscale=_choose_axis_scale(entries))
    return figure


def _plot_sweep(result: "Sweep") -> "Figure":
    count = len(result.params)
    figure, (panels,) = create_figure(1, count + (count == 2), size=(3.8, 3))
    losses = np.asarray(result.losses)
    best = np.unravel_index(np.nanargmin(losses), losses.shape)
    axes = [_describe_axis(name, values) for name, values in result.params.items()]
    for index, (label, values) in enumerate(axes):
        minima = np.fmin.reduce(np.moveaxis(losses, index, 0).reshape(len(values), -1), 1)
        panels[index].plot(values, minima, ".-", values[best[index]], result.loss, "o")
        panels[index].set(
            xlabel=label,
            ylabel="loss",
            xscale=_choose_axis_scale(values),
            yscale=_choose_axis_scale(minima),
        )
    if count == 2:
        _plot_loss_map(panels[2], losses, axes, best)
    return figure


def _plot_loss_map(
    panel: "Axes", losses: np.ndarray, axes: list[tuple[str, Any]], best: tuple
) -> None:
    cells = panel.imshow(losses.T, origin="lower", aspect="auto", norm=_choose_axis_scale(losses))
    panel.figure.colorbar(cells, label="loss")
    panel.plot(*best, "o", color="C1")
    for side, (label, values) in zip((panel.xaxis, panel.yaxis), axes, strict=True):
        ticks = range(0, len(values), -(-len(values) // 4))
        side.set_ticks(ticks, [f"{values[tick]:.2g}" for tick in ticks])
        side.set_label_text(label)


def _describe_axis(name: str, values: Any) -> tuple[str, np.ndarray]:
    """A label and one number per candidate: its value, or its index if it has many entries."""
    entries = _flatten_entries(values)
    if entries.shape[1] == 1:
        return escape_mathtext(name), entries[:, 0]
    return escape_mathtext(f"index of {name}"), np.arange(len(entries))


def _flatten_entries(path: Any) -> np.ndarray:
    return np.hstack([np.reshape(leaf, (len(leaf), -1)) for leaf in jax.tree.leaves(path)])


def _choose_axis_scale(values: np.ndarray) -> str:
    return "log" if 0 < 5 * np.nanmin(values) < np.nanmax(values) else "linear"

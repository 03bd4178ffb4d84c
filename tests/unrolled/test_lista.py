import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from references import assert_gradient_matches

import pnpjax as pj
from pnpjax.unrolled import ALISTA, LISTA, LISTACP, Unrolled, analytic_dual

pytestmark = pytest.mark.usefixtures("unoptimized", "x64")

STEPS = 6
MATRIX = np.random.default_rng(1).standard_normal((15, 30))
MATRIX /= np.linalg.norm(MATRIX, axis=0)
TRUTH = np.zeros(30)
TRUTH[[2, 11, 23]] = 1.5, -1.0, 0.7

NETWORKS = {
    "lista": lambda: LISTA.from_ista(MATRIX, lam=0.1, steps=STEPS),
    "lista-untied": lambda: LISTA.from_ista(MATRIX, lam=0.1, steps=STEPS, shared=False),
    "cp": lambda: LISTACP.from_ista(MATRIX, lam=0.1, steps=STEPS),
    "cp-untied": lambda: LISTACP.from_ista(MATRIX, lam=0.1, steps=STEPS, shared=False),
    "alista": lambda: ALISTA(steps=STEPS, support=0.1),
}


def make_problem(x=TRUTH):
    operator = pj.operators.Matrix(MATRIX)
    return pj.LeastSquares(operator, operator(x))


def compute_squared_error(network):
    return jnp.sum((network(make_problem()).x - TRUTH) ** 2)


def soft_threshold(v, t):
    return np.sign(v) * np.maximum(np.abs(v) - t, 0)


@pytest.mark.quick
def test_untrained_networks_match_ista():
    ista = pj.ista(make_problem(), pj.priors.L1(), lam=0.1, steps=STEPS, x0=np.zeros(30))
    assert 0 < np.count_nonzero(ista.x) < 30
    for name in ["lista", "lista-untied", "cp", "cp-untied"]:
        actual = NETWORKS[name]()(make_problem())
        np.testing.assert_allclose(actual.x, ista.x, rtol=0, atol=1e-14)
        np.testing.assert_allclose(actual.history["residual"], ista.history["residual"], atol=1e-14)


def test_untied_lista_matches_reference_loop(rng):
    network = jax.tree.map(
        lambda w: np.asarray(w) + 0.05 * rng.standard_normal(w.shape), NETWORKS["lista-untied"]()
    )
    y, thresholds = MATRIX @ TRUTH, np.exp(network.log_threshold)
    x = soft_threshold(network.encoder[0] @ y, thresholds[0])
    for k in range(1, STEPS):
        x = soft_threshold(network.encoder[k] @ y + network.feedback[k - 1] @ x, thresholds[k])
    np.testing.assert_allclose(network(make_problem()).x, x, atol=1e-12)


def test_analytic_dual_satisfies_kkt_conditions():
    dual = analytic_dual(MATRIX)
    for column, actual in zip(MATRIX.T, np.asarray(dual).T, strict=True):
        kkt = np.block([[MATRIX @ MATRIX.T, column[:, None]], [column[None], np.zeros((1, 1))]])
        np.testing.assert_allclose(actual, np.linalg.solve(kkt, np.eye(16)[-1])[:-1], atol=1e-10)
    degenerate = np.vstack([MATRIX[:14], MATRIX[0]]) * (np.arange(30) > 0)
    products = np.sum(analytic_dual(degenerate) * degenerate, axis=0)
    np.testing.assert_allclose(products, np.arange(30) > 0, atol=1e-10)


def test_alista_support_selection_matches_reference_loop():
    dual, x = np.asarray(analytic_dual(MATRIX)), np.zeros(30)
    for count in [1, 2, 2, 3, 3, 3]:
        v = x + dual.T @ (MATRIX @ (TRUTH - x))
        support = [i for i in np.argsort(-np.abs(v))[:count] if abs(v[i]) > 0.1]
        x = soft_threshold(v, 0.1)
        x[support] = v[support]
    np.testing.assert_allclose(NETWORKS["alista"]()(make_problem()).x, x, atol=1e-12)


@pytest.mark.parametrize("name", NETWORKS)
def test_all_layers_receive_gradients(name):
    network = NETWORKS[name]()
    if name == "alista":  # a threshold has no effect if every entry above it is in the selected set
        network = ALISTA(steps=STEPS, threshold=0.02, support=0.1)
    gradient = jax.jit(jax.grad(compute_squared_error))(network)
    for leaf in map(np.asarray, jax.tree.leaves(gradient)):
        layers = leaf.reshape(1 if leaf.ndim == 2 else len(leaf), -1)
        assert np.isfinite(leaf).all() and layers.any(axis=1).all()


def test_support_selection_gradient_matches_finite_differences(rng):
    network = LISTACP.from_ista(MATRIX, lam=0.1, steps=STEPS, support=0.1)
    assert_gradient_matches(
        lambda given: compute_squared_error(given["net"]), {"net": network}, rng
    )


def test_trained_alista_outperforms_fista(rng):
    def sample_vectors(rng):
        return rng.standard_normal((64, 30), np.float32) * (rng.random((64, 30)) < 0.07)

    def compute_error(solve, batch):
        return jnp.mean(jax.vmap(lambda x: solve(make_problem(x)).x - x)(batch) ** 2)

    start, test = ALISTA(steps=STEPS, threshold=0.3, support=0.1), sample_vectors(rng)
    trained = pj.training.fit(
        start, compute_error, sample_vectors, optax.adam(0.03), steps=80
    ).model
    fista = jax.tree_util.Partial(pj.fista, prior=pj.priors.L1(), lam=0.1, steps=STEPS)
    assert compute_error(trained, test) < min(
        0.8 * compute_error(start, test), 0.3 * compute_error(fista, test)
    )


@pytest.mark.parametrize("solver", ["ADMM", "DRS", "HQS", "ISTA", "FISTA"])
def test_untrained_unrolled_matches_solver(solver):
    params = {"lam": np.geomspace(0.3, 0.1, 3), "step" if "ISTA" in solver else "rho": 0.2}
    expected = getattr(pj, solver.lower())(make_problem(), pj.priors.L1(), steps=3, **params).x
    unroll = eqx.filter_jit(Unrolled(params, steps=3))
    actual = unroll(getattr(pj.solvers, solver)(make_problem(), pj.priors.L1())).x
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_unrolled_learns_per_step_params():
    def compute_loss(network, x):
        return jnp.sum((network(pj.solvers.HQS(make_problem(x), pj.priors.L1())).x - x) ** 2)

    start = Unrolled({"lam": 0.1, "rho": 1.0}, steps=3)
    end = pj.training.fit(start, compute_loss, lambda _: TRUTH, optax.adam(0.1), steps=30)
    assert compute_loss(end.model, TRUTH) < 0.8 * compute_loss(start, TRUTH)
    assert all(len(np.unique(values)) == 3 for values in end.model.params.values())


def test_weights_round_trip(tmp_path):
    others = [
        LISTACP.from_ista(MATRIX, lam=0.1, steps=STEPS, support=0.1),
        Unrolled({"lam": [0.1, 0.2], "rho": 3.0}, steps=2),
    ]
    for network in [*(build() for build in NETWORKS.values()), *others]:
        pj.io.save_weights(tmp_path / "net.safetensors", network)
        assert eqx.tree_equal(pj.io.load_weights(tmp_path / "net.safetensors"), network)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LISTA.from_ista(MATRIX.T, lam=0.1, steps=2)(make_problem()), "for a 30×15 matrix"),
        (lambda: LISTA.from_ista(MATRIX + 0j, lam=0.1, steps=2), "real matrix"),
        (lambda: LISTA.from_ista(0 * MATRIX, lam=0.1, steps=2), "finite and not all zero"),
        (lambda: LISTA.from_ista(MATRIX, lam=0.1, steps=0), "positive integer"),
        (lambda: NETWORKS["lista"]()(MATRIX @ TRUTH), "must be pj.LeastSquares"),
        (lambda: NETWORKS["cp"]()(make_problem(TRUTH + 1j)), "real measurements"),
        (lambda: NETWORKS["alista"]()(MATRIX @ TRUTH), "operators.Matrix"),
        (lambda: ALISTA(steps=2, support=13), "fraction"),
        (lambda: Unrolled({"lam": 0.0}, steps=2), "lam is learned as a logarithm"),
        (lambda: Unrolled({"lam": [1.0, 2.0]}, steps=3), "2 entries"),
        (
            lambda: Unrolled({"lam": 1.0}, steps=2)(
                pj.solvers.ISTA(make_problem(), pj.priors.L1())
            ),
            "ISTA.*missing.*'step'",
        ),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(pj.InputError, match=message):
        call()

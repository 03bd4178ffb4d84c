import numpy as np

from pnpjax.solvers.schedules import make_annealing_schedule


def test_schedule_is_geometric():
    schedule = make_annealing_schedule(0.2, 0.01, 5, 1e-4, 4e-4)
    np.testing.assert_allclose(schedule["lam"], np.geomspace(1e-4, 4e-4, 5), rtol=1e-5)
    sigmas = np.sqrt(schedule["lam"] / schedule["rho"])
    np.testing.assert_allclose(sigmas, np.geomspace(0.2, 0.01, 5), rtol=1e-5)


def test_first_sigma_is_raised_to_last_sigma():
    np.testing.assert_allclose(make_annealing_schedule(0.1, 0.5, 3, 1.0)["rho"], 4, rtol=1e-5)

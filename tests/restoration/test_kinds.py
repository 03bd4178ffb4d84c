import json

import numpy as np

import pnpjax as pj
from pnpjax.cli.app import run
from pnpjax.restoration import Kind, Option, PreparedJob, Problem, Scaling, kinds, register_kind


class GainProblem(Problem):
    gain: np.ndarray

    def build_operator(self):
        return self.gain * pj.operators.Identity(self.y.shape)


def prepare_gain(y, *, gain, method):
    problem = GainProblem(y, Scaling(0, 1), pj.estimation.NoiseModel(0.0), np.float32(gain))
    return PreparedJob(
        y, [(problem, lambda data, start: data.prox(start, 1e6))], {"method": method}
    )


def test_registration_provides_job_command_and_help(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(kinds, "_KINDS", dict(kinds._KINDS))
    option = Option("gain", float, "The sensor's gain.", ...)
    register_kind(Kind("flat-field", prepare_gain, "Divides by a gain.", [option]))
    np.save("y.npy", np.eye(8))
    line = "reconstruct flat-field y.npy --gain 4 -o x.npy --report r.json"
    assert run(line.split()) == 0
    np.testing.assert_allclose(np.load("x.npy"), np.eye(8) / 4, atol=1e-5)
    assert json.loads((tmp_path / "r.json").read_text())["residual"] < 1e-5
    assert run(["reconstruct", "--help"]) == run(["reconstruct", "flat-field", "--help"]) == 0
    output = capsys.readouterr().out
    assert output.count("Divides by a gain.") == 2 and "The sensor's gain." in output

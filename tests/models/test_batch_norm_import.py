import numpy as np
import pytest

import pnpjax as pj
from pnpjax.models import published

pytestmark = pytest.mark.usefixtures("unoptimized")


def test_merged_batch_norm_matches_separate(rng, monkeypatch, tmp_path):
    def load_tensors(tensors):
        monkeypatch.setattr(published, "read_torch", lambda _: tensors)
        return published.load_network(tmp_path / "net.pth")

    first, last = rng.normal(size=(4, 1, 3, 3)), {"3.weight": rng.normal(size=(1, 4, 3, 3))}
    scale, bias, mean, variance = rng.uniform(0.5, 2, (4, 4))
    norm = {"1.weight": scale, "1.bias": bias, "1.running_mean": mean, "1.running_var": variance}
    gain, x = scale / np.sqrt(variance + 1e-5), np.float32(rng.random((5, 6)))
    merged = {"0.weight": first * gain[:, None, None, None], "0.bias": bias - gain * mean}
    separate = {"0.weight": first, **norm, **last}
    np.testing.assert_allclose(
        load_tensors(separate)(x, 0.1), load_tensors(merged | last)(x, 0.1), atol=1e-4
    )
    with pytest.raises(pj.InputError, match=r"1\.bias has shape \(3,\), not \(4,\)"):
        load_tensors(separate | {"1.bias": bias[:3]})

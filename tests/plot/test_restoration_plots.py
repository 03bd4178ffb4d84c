import numpy as np

import pnpjax as pj


def test_compare_shares_scale_and_escapes_titles(tmp_path):
    truth = 255 * np.eye(8, dtype=np.uint8)
    figure = pj.plot.compare({r"a $\nonsense$": truth + 25.5}, truth)
    assert [axes.images[0].get_clim() for axes in figure.axes] == [(0, 255)] * 2
    assert figure.axes[1].get_title().endswith("20.00 dB (peak 255)")
    pj.plot.save(figure, tmp_path / "a.png")
    assert pj.read(tmp_path / "a.png").std() > 30


def test_convergence_plots_each_history():
    def make_solution(residuals):
        return pj.Solution(np.zeros(1), {"residual": np.array(residuals)}, 0, None, np.array(2))

    figure = pj.plot.convergence(
        {"a": make_solution([1, 0.01, np.nan]), "b": make_solution([1, 0.5])}
    )
    (axes,) = figure.axes
    assert axes.get_yscale() == "log"
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["a", "b"]
    assert axes.lines[1].get_xydata().tolist() == [[1, 1], [2, 0.5]]

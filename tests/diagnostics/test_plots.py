"""The plots show the right numbers under the right labels."""

import io
import subprocess
import sys

import numpy as np
import pytest
import scipy.stats
import torch
from matplotlib.figure import Figure
from torch import nn

import initium
from initium import diagnostics


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(
    ("init", "law"),
    [
        (initium.normal(std=2, mean=1), scipy.stats.norm(1, 2)),
        (initium.uniform(bound=3), scipy.stats.uniform(-3, 6)),
        (initium.truncated_normal(std=2), scipy.stats.truncnorm(-2, 2, scale=2)),
        (initium.sparse(sparsity=0.75, std=2), scipy.stats.norm(0, 2)),
    ],
    ids=["normal", "uniform", "truncated", "sparse"],
)
def test_histogram(init, law):
    values = initium.sample(init, (64, 64), layout="out in", seed=0, name="w")
    ax = Figure().subplots()
    diagnostics.plot_histogram(values, init, layout="out in", ax=ax)
    x, y = ax.lines[0].get_data()
    assert np.mean(abs(y - law.pdf(x)) < 1e-3) > 0.995
    assert any(label.startswith("intended std") for label in legend(ax))
    assert any(label.startswith("bounds") for label in legend(ax)) == np.isfinite(law.support()[0])


def test_range():
    ax = Figure().subplots()
    diagnostics.plot_range({"a": initium.he_uniform(), "b": initium.he_normal()}, [2, 6], ax=ax)
    assert legend(ax) == ["a: bounds", "a: ± 1 std", "b: ± 1 std"]
    assert ax.lines[1].get_ydata() == pytest.approx([3**0.5, 1])
    assert ax.lines[-1].get_ydata() == pytest.approx([1, 3**-0.5])


def test_signal_keeps_names_as_text():
    model = nn.Sequential()
    for name in (r"$\nothing$", "_b"):
        model.add_module(name, nn.Linear(4, 4))
    report = diagnostics.signal(model, torch.eye(4))
    axes = Figure().subplots(1, 2)
    diagnostics.plot_signal({r"_$\x$": report}, axes=axes).savefig(io.BytesIO())  # no formula fails
    assert list(axes[1].lines[0].get_ydata()) == [row.gradient for row in report]
    assert legend(axes[0]) == [r"_\$\x\$: signal holds"]


def test_without_matplotlib_or_a_framework():
    code = (
        "import sys; sys.modules['matplotlib'] = None; import initium\n"
        "initium.diagnostics.summary(initium.sample(initium.ones(), 3))\n"
        "assert not {'torch', 'jax', 'keras', 'tensorflow'} & set(sys.modules)\n"
        "initium.diagnostics.plot_range(initium.he_normal())"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.endswith('Plots need matplotlib: pip install "initium[plots]".\n')

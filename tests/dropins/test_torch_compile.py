"""`initium.torch` under `torch.compile` gives the values that it gives eagerly."""

import numpy as np
import pytest
import torch
from torch import nn

import initium
from initium import torch as init


def assert_compiles_to_eager(function, *cases, backend="aot_eager", fullgraph=True, **options):
    torch.compiler.reset()
    compiled = torch.compile(function, backend=backend, fullgraph=fullgraph, **options)
    for case in cases or [None]:
        results = []
        for candidate in (function, compiled):
            weight = nn.Parameter(torch.zeros(20, 6, 4))
            torch.manual_seed(0)
            results.append((weight, candidate(weight, case), torch.get_rng_state()))
        torch.testing.assert_close(*results, rtol=0, atol=0)
        assert weight.any()


def test_every_function():
    names = [name for name in init.__all__ if name.endswith("_")]
    functions = [getattr(init, name) for name in names if name != "dirac_"]

    def fill_all(weight, _):
        for index, function in enumerate(functions):
            if function is init.unit_forget_gate_:
                function(weight[index, 0])
            elif function is init.constant_ or function is init.sparse_:
                function(weight[index], 0.5)
            else:
                function(weight[index])
        return init.dirac_(weight[-2:], 2)

    assert_compiles_to_eager(fill_all)


def test_inductor_neither_merges_drops_nor_reorders_draws():
    def function(weight, _):
        init.normal_(torch.zeros(4))  # unused, yet it advances the generator
        first, second = init.normal_(torch.zeros(4)), init.normal_(torch.zeros(4))
        init.kaiming_uniform_(weight)
        return second, first

    assert_compiles_to_eager(function, backend="inductor")


def test_numbers_that_change_between_calls():
    stds = 0.1, 0.2, 0.3, np.sqrt(2), torch.tensor(0.5)
    assert_compiles_to_eager(lambda weight, std: init.normal_(weight, std=std), *stds)
    assert_compiles_to_eager(lambda w, _: init.uniform_(w, 0, w.shape[1] ** -0.5), dynamic=True)


def test_portable_keywords():
    layouts = "batch in out", initium.Layout("batch out in", blocks="q k v")
    assert_compiles_to_eager(lambda w, seed: init.normal_(w, seed=seed, name="w"), 1, 2, 2**64 - 1)
    assert_compiles_to_eager(lambda w, layout: init.xavier_normal_(w, layout=layout), *layouts)


def test_bridges():
    bridges = init.bridge(initium.he_normal()), init.bridge(initium.identity(), layout="... in out")
    assert_compiles_to_eager(lambda weight, bridge: bridge(weight), *bridges)


@pytest.mark.parametrize("keywords", [{}, {"name": "w"}], ids=str)
def test_a_generator_runs_outside_the_graph(keywords):
    def function(weight, generator):
        return init.normal_(weight, generator=generator, **keywords)

    assert_compiles_to_eager(function, torch.default_generator, fullgraph=False)


def test_a_compiled_forward_may_draw_and_still_differentiate():
    def function(weight, _):
        return (weight * init.uniform_(torch.empty_like(weight), 1, 2)).sum()

    weight = nn.Parameter(torch.ones(5))
    torch.compile(function, backend="aot_eager", fullgraph=True)(weight, None).backward()
    assert 1 <= weight.grad.min() < weight.grad.max() < 2

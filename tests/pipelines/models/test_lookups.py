import numpy as np
import pytest
import torch
from torch import nn

from tidegraph.pipelines.models import lookups
from tidegraph.pipelines.models.lookups import Lookup, LookupAdam


def summed_as_on_a_gpu(gradient, index):
    return lookups.summed_with_repeats(gradient._indices()[0], gradient._values(), len(gradient))


@pytest.mark.parametrize("summed", [lookups.summed_rows, summed_as_on_a_gpu])
def test_rows_that_are_read_move_as_under_adam_and_the_rest_stay(summed, monkeypatch):
    monkeypatch.setattr(lookups, "summed_rows", summed)
    torch.manual_seed(0)
    model = nn.ModuleList([Lookup(5, 3, 1.0, 0.0), nn.Linear(3, 1)])
    plain = model[0].weight.detach().clone().requires_grad_()
    nodes, optimisers = np.array([1, 3, 3]), (LookupAdam(model, 0.0, 0.1), torch.optim.Adam([plain], 0.1))
    for _ in range(4):
        for optimiser, rows in zip(optimisers, (model[0](nodes), plain[nodes]), strict=True):
            optimiser.zero_grad()
            model[1](rows).square().sum().backward()
            optimiser.step()
    torch.testing.assert_close(model[0].weight, plain)

    before = model[0].weight.detach().clone()
    model[0](np.array([2])).sum().backward()
    optimisers[0].step()
    assert (model[0].weight != before).any(1).tolist() == [False, False, True, False, False]


def test_untrained_nodes_share_the_row_that_dropout_trains():
    lookup = Lookup(5, 3, 1.0, 0.5)
    assert (lookup(np.full(50, 2)) == lookup.weight[0]).all(1).any()
    torch.testing.assert_close(lookup.eval()(np.array([2, 5, 99])), lookup.weight[[2, 0, 0]])

"""Each kernel against the plain form that it stands for, in values and in gradients."""

import numpy as np
import pytest
import torch
from torch import nn

from omop_gram.gram import kernels
from omop_gram.ragged import Ragged

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def numbers(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def assert_same(ours, plain, inputs, **tolerance):
    direction = torch.randn_like(plain)
    found = [(result, *torch.autograd.grad(result, inputs, direction)) for result in (ours, plain)]
    torch.testing.assert_close(*found, **tolerance)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_pattern_sums_as_a_dense_matrix_does(weighted):
    lists, table, weights = Ragged.of([[3, 0], [], [1, 1, 4], [0]]), numbers(6, 3), numbers(6)
    entries = weights if weighted else torch.ones(6).double()
    at = torch.from_numpy(lists.owners), torch.from_numpy(lists.values)
    matrix = torch.zeros(4, 6).double().index_put(at, entries, accumulate=True)
    ours = kernels.Pattern(lists, 6, CPU).sum(table, weights if weighted else None)
    assert_same(ours, matrix @ table, [table, weights] if weighted else [table])


def test_pairs_are_projected_as_their_joined_embeddings_are():
    e, i, j = numbers(5, 4), np.array([0, 0, 2, 2, 3]), np.array([0, 4, 2, 4, 3])
    child, ancestor = nn.Linear(4, 3).double(), nn.Linear(4, 3, bias=False).double()
    plain = torch.cat([e[i], e[j]], 1) @ torch.cat([child.weight, ancestor.weight], 1).T + child.bias
    ours = kernels.linear_of_pairs(e, kernels.pair_halves(i, j, 5, CPU), child, ancestor, None)
    assert_same(ours, plain, [e, child.weight, child.bias, ancestor.weight])


@pytest.mark.parametrize("rows", [1, 128, 129])
@pytest.mark.parametrize(("low", "tolerance"), [(None, 1e-9), (torch.bfloat16, 0.1)])
def test_linear_is_pytorchs(rows, low, tolerance):
    inputs = numbers(rows, 4), numbers(3, 4), numbers(3)
    assert_same(kernels.linear(*inputs, low), nn.functional.linear(*inputs), inputs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("sizes", [[3], [4, 4, 2, 1, 1]])
def test_the_gru_is_pytorchs(sizes):
    gru, visits = kernels.PackedGru(3, 5).double(), numbers(sum(sizes), 3)
    assert_same(gru.states(visits, sizes), gru.builtin_states(visits, sizes), [visits, *gru.parameters()])


def test_tanh_is_pytorchs():
    values = numbers(4, 3)
    assert_same(kernels.tanh_(3 * values), torch.tanh(3 * values), [values])


def test_dropout_is_distributed_as_pytorchs():
    ones, dropout = torch.ones(20_000), kernels.Dropout(0.6)
    (ours, counts), (plain, expected) = (each(ones).unique(return_counts=True) for each in (dropout, nn.Dropout(0.6)))
    torch.testing.assert_close(ours, plain)
    np.testing.assert_allclose(counts, expected, rtol=0.04)
    assert torch.equal(dropout.eval()(ones), ones)

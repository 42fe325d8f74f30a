"""The sparse network against a literal, dense form of the paper's equations."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from omop_gram.gram import kernels
from omop_gram.gram.batches import Batch
from omop_gram.gram.model import Gram
from omop_gram.gram.scoring import outcome_logits
from omop_gram.gram.settings import ModelSettings
from omop_gram.gram.tasks import NextVisit, Outcome
from omop_gram.ragged import Ragged
from tests.gram.toy import ANCESTORS, NODES, histories

CPU = torch.device("cpu")
SETTINGS = ModelSettings(embedding=6, hidden=5, attention=4, dropout=0)


def dense_states(model, sequences, row):
    """One history, one visit at a time."""
    e, attention, g = model.basic, model.attention, []
    w = torch.cat([attention.child.weight, attention.ancestor.weight], 1)
    for code in range(len(ANCESTORS)):
        nodes = ANCESTORS[code]
        f = torch.stack(
            [attention.u @ torch.tanh(w @ torch.cat([e[nodes[0]], e[j]]) + attention.child.bias) for j in nodes]
        )
        g.append(f.softmax(0) @ e[nodes])
    w_input, w_state, b_input, b_state = model.gru.parameters()
    state, states = e.new_zeros(model.gru.hidden_size), []
    for visit in range(sequences.starts[row], sequences.starts[row] + sequences.lengths[row]):
        multi_hot = e.new_zeros(len(ANCESTORS))
        multi_hot[sequences.visits[visit]] = 1
        x = torch.cat([torch.tanh(multi_hot @ torch.stack(g)), torch.tensor(sequences.visit_context[visit])])
        (xr, xz, xn), (hr, hz, hn) = (w_input @ x + b_input).chunk(3), (w_state @ state + b_state).chunk(3)
        reset, update = torch.sigmoid(xr + hr), torch.sigmoid(xz + hz)
        state = (1 - update) * torch.tanh(xn + reset * hn) + update * state
        states.append(state)
    return torch.stack(states)


def dense_logits(model, sequences):
    rows = range(len(sequences))
    last = [torch.cat([dense_states(model, sequences, row)[-1], torch.tensor(sequences.context[row])]) for row in rows]
    return model.output(torch.stack(last))[:, 0]


def new_model(outputs=1, context=1, settings=SETTINGS):
    torch.manual_seed(0)
    model = Gram(settings, NODES, outputs, visit_context=2, context=context)
    torch.nn.init.normal_(model.basic, std=0.5)
    return model


def loss_and_gradients(model, loss):
    return [loss.detach(), *torch.autograd.grad(loss, list(model.parameters()))]


def sparse_loss(task, model, device=CPU):
    return task.loss(Batch(task.runs, ANCESTORS, np.arange(len(task.runs)), device))(model)


def test_outcome_logits_loss_and_gradients_equal_the_dense_form():
    people, model = histories(9), new_model().double()
    # Some people have an earlier index date too, which shares their pass through the GRU.
    twice = people.take(np.array([*range(9), 0, 3, 4]))
    sequences = replace(twice, lengths=np.append(people.lengths, (people.lengths[[0, 3, 4]] + 1) // 2))
    task = Outcome(sequences, np.arange(12) % 3 == 0)
    logits = dense_logits(model, sequences)
    dense = torch.nn.functional.binary_cross_entropy(logits.sigmoid(), torch.tensor(task.labels).double())

    assert len(task.runs) == 9
    np.testing.assert_allclose(outcome_logits([model], sequences, ANCESTORS), logits.detach(), atol=1e-12)
    torch.testing.assert_close(loss_and_gradients(model, sparse_loss(task, model)), loss_and_gradients(model, dense))


def test_next_visit_loss_and_gradients_equal_the_dense_form():
    people, model = histories(9, shortest=2), new_model(outputs=3, context=0).double()
    sequences = replace(people, lengths=people.lengths - 1, context=people.context[:, :0])
    labels = Ragged.of([np.unique(people.visits[visit] % 3) for visit in range(len(people.visits))])
    each = []
    for row, (start, length) in enumerate(zip(sequences.starts, sequences.lengths, strict=True)):
        truth = torch.tensor([[label in labels[start + 1 + t] for label in range(3)] for t in range(length)]).double()
        p = model.output(dense_states(model, sequences, row)).softmax(1)
        each.append(-(truth * p.log() + (1 - truth) * (1 - p).log()).sum(1).mean())

    found = loss_and_gradients(model, sparse_loss(NextVisit(sequences, labels, 3), model))
    torch.testing.assert_close(found, loss_and_gradients(model, torch.stack(each).mean()), rtol=1e-6, atol=1e-7)


def test_visits_without_codes_equal_the_dense_form():
    people, model = histories(3, longest=1), new_model()
    empty = replace(people, visits=Ragged.of([[]] * 3))
    np.testing.assert_allclose(
        outcome_logits([model], empty, ANCESTORS), dense_logits(model, empty).detach(), atol=1e-6
    )
    assert all(
        value.isfinite().all() for value in loss_and_gradients(model, sparse_loss(Outcome(empty, np.ones(3)), model))
    )


def test_the_weights_keep_the_names_that_saved_models_use():
    attention = ["attention.u", "attention.child.weight", "attention.child.bias", "attention.ancestor.weight"]
    gru = ["gru.weight_ih_l0", "gru.weight_hh_l0", "gru.bias_ih_l0", "gru.bias_hh_l0"]
    assert list(new_model().state_dict()) == ["basic", *attention, *gru, "output.weight", "output.bias"]


def rounding_error(task, model, monkeypatch):
    found = {}
    for low in (None, torch.bfloat16):
        monkeypatch.setattr(kernels, "product_type", lambda *_, low=low: low)
        found[low] = loss_and_gradients(model, sparse_loss(task, model))
    return max((rounded - exact).norm() / exact.norm() for exact, rounded in zip(*found.values(), strict=True))


@pytest.mark.parametrize("hidden", [100, 200])
def test_rounded_products_point_the_same_way(hidden, monkeypatch):
    task, model = Outcome(histories(30), np.arange(30) % 3 == 0), new_model(settings=replace(SETTINGS, hidden=hidden))
    assert 0 < rounding_error(task, model, monkeypatch) < 0.05


@pytest.mark.parametrize("hidden", [100, 200])
def test_rounded_products_keep_a_long_memory(hidden, monkeypatch):
    """An update gate of 0.999 is 1 in bfloat16, which would freeze the state."""
    people = histories(4, shortest=200, longest=200)
    sequences = replace(people, lengths=people.lengths - 1, context=people.context[:, :0])
    task = NextVisit(sequences, Ragged.of([[1]] * len(people.visits)), 3)
    model = new_model(outputs=3, context=0, settings=replace(SETTINGS, hidden=hidden))
    model.gru.bias_hh_l0.data[hidden : 2 * hidden] += 7
    assert 0 < rounding_error(task, model, monkeypatch) < 0.05


def test_scoring_is_never_rounded():
    model = new_model(settings=replace(SETTINGS, hidden=kernels.WIDE)).eval()
    np.testing.assert_allclose(
        outcome_logits([model], histories(4), ANCESTORS), dense_logits(model, histories(4)).detach(), atol=1e-5
    )


def test_losses_stay_finite_at_certainty():
    people = histories(6, shortest=2)
    labels = Ragged.of([[1]] * len(people.visits))
    following = NextVisit(replace(people, lengths=people.lengths - 1, context=people.context[:, :0]), labels, 3)
    for task, model in ((Outcome(people, np.zeros(6, bool)), new_model()), (following, new_model(3, 0))):
        model.output.bias.data[0] = 1e4
        assert all(value.isfinite().all() for value in loss_and_gradients(model, sparse_loss(task, model)))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cpu_and_gpu_agree():
    task, model = Outcome(histories(40), np.arange(40) % 3 == 0), new_model()
    on_cpu = loss_and_gradients(model, sparse_loss(task, model))
    logits = outcome_logits([model], task.sequences, ANCESTORS)
    on_gpu = loss_and_gradients(model.cuda(), sparse_loss(task, model, torch.device("cuda")))
    torch.testing.assert_close(on_gpu, on_cpu, check_device=False, rtol=1e-2, atol=1e-3)
    np.testing.assert_allclose(outcome_logits([model.eval()], task.sequences, ANCESTORS), logits, atol=1e-3)


def test_the_gru_that_a_gpu_uses_equals_ours():
    """PyTorch's own, on the same packed visits."""
    model, batch = new_model(), Batch(histories(9), ANCESTORS, np.arange(9), CPU)
    visits = torch.randn(len(batch.visits), 8)
    torch.testing.assert_close(model.gru.builtin_states(visits, batch.sizes), model.gru.states(visits, batch.sizes))

"""The hand-written gradients and Adam against torch's."""

import numpy as np
import pytest
import torch

from omop_gram.labs.ranking.network import Lists, Network


@pytest.mark.parametrize("towards_self", [False, True])
def test_training_is_that_of_autograd_and_adam(towards_self):
    table = np.random.default_rng(0).random((1, 5, 4))
    present, near, right = (np.arange(5)[None] < count for count in (4, 2, 1))
    lists = Lists(table, present, right, near, weight=np.ones(1), strictness=np.array([0.25]))
    start = Network(*(part.astype(float) for part in vars(Network.untrained(4, members=2, units=3)).values()))
    steps, rate, pull = 20, 0.02, 0.5

    weights = [torch.tensor(part, requires_grad=True) for part in vars(start).values()]
    anchors = [part.detach() * towards_self for part in weights]
    (direct, inner, bias, outer), items = weights, torch.from_numpy(table[0])
    optimiser = torch.optim.Adam(weights, betas=(0.9, 0.99))

    def scores():  # item x member
        return items @ direct + ((items @ inner + bias).relu().view(5, 2, 3) * outer).sum(2)

    for step in range(steps):
        chances = scores()[:4].softmax(0)
        loss = -(0.25 * chances[0].log() + 0.75 * chances[:2].sum(0).log()).sum()
        loss += pull / 2 * sum((part - anchor).square().sum() for part, anchor in zip(weights, anchors, strict=True))
        optimiser.zero_grad()
        loss.backward()
        optimiser.param_groups[0]["lr"] = rate * min(1, 2 * (1 - step / steps))
        optimiser.param_groups[0]["eps"] = 1e-6 / (1 - 0.99 ** (step + 1)) ** 0.5  # We add it before unbiasing.
        optimiser.step()

    trained = start.trained(lists, steps=steps, rate=rate, pull=pull, towards_self=towards_self)
    np.testing.assert_allclose(trained.direct, direct.detach(), atol=1e-5)
    np.testing.assert_allclose(trained.inner, inner.detach(), atol=1e-5)
    np.testing.assert_allclose(trained.scores(table)[0], scores().mean(1).detach(), atol=1e-5)

from dataclasses import replace

import numpy as np
import pytest
import torch

from omop_gram.errors import InputError, OmopGramError
from omop_gram.gram import glove
from omop_gram.gram.scoring import outcome_logits
from omop_gram.gram.settings import PAPER_MODELS, ModelSettings, named
from omop_gram.gram.tasks import Outcome
from omop_gram.gram.training import Trainer
from omop_gram.ragged import Ragged
from tests.gram.toy import ANCESTORS, histories, roc_auc_score

SETTINGS = ModelSettings(embedding=8, hidden=8, attention=4, batch=32, max_epochs=6, learning_rate=0.02)
on_cpu = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU adds in no fixed order")


def task(seed):
    """Whether the last visit has code 2, which no count of codes can tell."""
    people = histories(300, seed=seed)
    return Outcome(people, np.array([2 in people.visits[end - 1] for end in people.starts + people.lengths]))


def fitted(settings=SETTINGS, seed=0, checkpoints=None):
    trainer = Trainer(task(0), ANCESTORS, settings, seed)
    epochs = trainer.fit(task(1), checkpoints)
    return trainer, epochs, outcome_logits([trainer.network], task(2).sequences, ANCESTORS)


@pytest.mark.parametrize("changes", [{}, {"optimiser": "adadelta", "learning_rate": 1.0, "max_epochs": 25}])
def test_learns_what_depends_on_order(changes):
    assert roc_auc_score(task(2).labels, fitted(replace(SETTINGS, **changes))[2]) > 0.9


def test_stops_early_with_the_best_weights():
    trainer = Trainer(task(0), ANCESTORS, replace(SETTINGS, max_epochs=50), 0)
    opposite = replace(task(1), labels=~task(1).labels)
    losses = [epoch.validation_loss for epoch in trainer.fit(opposite)]
    assert len(losses) == np.argmin(losses) + 1 + SETTINGS.patience
    assert trainer.loss(opposite) == pytest.approx(min(losses))


@on_cpu
def test_the_seed_alone_decides_and_the_callers_generator_is_left_alone():
    before = torch.get_rng_state()
    first = fitted()[2]
    assert torch.equal(torch.get_rng_state(), before)
    torch.rand(3)
    assert np.array_equal(fitted()[2], first)
    assert not np.array_equal(fitted(seed=1)[2], first)


@on_cpu
def test_a_killed_training_resumes_to_the_same_result(tmp_path, monkeypatch):
    _, epochs, undisturbed = fitted()
    run, ran, kill_at = Trainer.epoch, [], [3]

    def epoch(trainer, number):
        if number in kill_at:
            raise KeyboardInterrupt
        ran.append(number)
        return run(trainer, number)

    monkeypatch.setattr(Trainer, "epoch", epoch)
    with pytest.raises(KeyboardInterrupt):
        fitted(checkpoints=tmp_path)
    kill_at.clear()
    _, resumed_epochs, resumed = fitted(checkpoints=tmp_path)
    assert ran == list(range(len(epochs)))
    assert resumed_epochs == epochs
    assert np.array_equal(resumed, undisturbed)

    # Neither another training's checkpoint nor a torn one is used.
    assert np.array_equal(fitted(seed=1, checkpoints=tmp_path)[2], fitted(seed=1)[2])
    for path in tmp_path.glob("*.checkpoint"):
        path.write_bytes(path.read_bytes()[:-9])
    assert np.array_equal(fitted(checkpoints=tmp_path)[2], undisturbed)


def test_a_loss_that_is_not_finite_stops_training():
    broken = task(0)
    broken.sequences.context[5] = np.nan
    with pytest.raises(OmopGramError, match="no longer finite"):
        Trainer(broken, ANCESTORS, SETTINGS, 0).fit(task(1))


def test_cooccurrence_is_the_papers_example():
    c, root = 3, 4
    together = glove.cooccurrence(Ragged.of([[0, 1, 2]]), Ragged.of([[0, c, root], [1, c, root], [2, root]])).toarray()
    assert (together[0, root], together[c, root], together[0, c], together[0, 1], together[c, c]) == (3, 6, 2, 1, 0)
    assert np.array_equal(together, together.T)


def test_cooccurrence_in_blocks_keeps_the_commonest_pairs(monkeypatch):
    random = np.random.default_rng(0)
    visits = [random.choice(20, 3, replace=False) for _ in range(300)]
    ancestors = [[code, *random.choice(np.arange(20, 30), 4, replace=False)] for code in range(20)]
    counts = np.array([np.bincount(np.ravel([ancestors[code] for code in visit]), minlength=30) for visit in visits])
    expected = counts.T @ counts * (1 - np.eye(30))
    expected[expected <= np.sort(expected, None)[-60]] = 0
    monkeypatch.setattr(glove, "MOST_PAIRS", 60)
    assert np.array_equal(glove.cooccurrence(Ragged.of(visits), Ragged.of(ancestors)).toarray(), expected)


@pytest.mark.parametrize("most_pairs", [glove.MOST_PAIRS, 150])
def test_glove_puts_codes_that_share_visits_together(most_pairs, monkeypatch):
    monkeypatch.setattr(glove, "MOST_PAIRS", most_pairs)
    random, group = np.random.default_rng(0), np.arange(24) // 6
    visits = [random.choice(np.flatnonzero(group == random.integers(4)), 3, replace=False) for _ in range(2000)]
    visits += [random.choice(24, 2, replace=False) for _ in range(1000)]
    vectors = glove.starting_embeddings(Ragged.of(visits), Ragged.of([[code] for code in range(24)]), 8, 0)
    similarity, is_pair = vectors @ vectors.T, ~np.eye(24, dtype=bool)
    assert roc_auc_score((group[:, None] == group)[is_pair], similarity[is_pair]) > 0.9


def test_the_papers_models_differ_only_in_ancestors_and_glove():
    models = [named(name, "paper-hf") for name in PAPER_MODELS]
    assert len({(model.ancestors, model.glove) for model in models}) == 7
    (shared,) = {replace(model, ancestors="none", glove=False) for model in models}
    assert (shared.embedding, shared.hidden, shared.attention, shared.l2, shared.dropout) == (200, 100, 100, 0.001, 0.6)
    assert (shared.optimiser, shared.batch, shared.context) == ("adadelta", 100, False)
    with pytest.raises(InputError, match="Unknown method 'lstm'"):
        named("lstm")

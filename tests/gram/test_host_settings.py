"""Training inside a program that has settings of its own for PyTorch."""

import sys
from functools import cache

import numpy as np
import pytest
import torch
from torch import backends

from omop_gram.gram.scoring import outcome_logits
from omop_gram.gram.settings import ModelSettings
from omop_gram.gram.tasks import Outcome
from omop_gram.gram.training import Trainer
from tests.gram.toy import ANCESTORS, histories

LEVELS = {
    "all": backends,
    "cuda.matmul": backends.cuda.matmul,
    "cudnn": backends.cudnn,
    "cudnn.rnn": backends.cudnn.rnn,
    "mkldnn.matmul": backends.mkldnn.matmul,
    "mkldnn.rnn": backends.mkldnn.rnn,
}


def precisions():
    return {name: level.fp32_precision for name, level in LEVELS.items()}


@pytest.fixture(autouse=True)
def defaults_put_back():
    before = precisions()
    yield
    torch.set_float32_matmul_precision("highest")
    torch.set_flush_denormal(False)
    backends.cudnn.allow_tf32 = True
    for name, precision in before.items():
        LEVELS[name].fp32_precision = precision


def train(hidden=8):
    task = Outcome(histories(40), np.arange(40) % 3 == 0)
    trainer = Trainer(task, ANCESTORS, ModelSettings(embedding=8, hidden=hidden, attention=4, max_epochs=2), 0)
    assert len(trainer.fit(task)) == 2
    return outcome_logits([trainer.network], task.sequences, ANCESTORS)


undisturbed = cache(train)


@pytest.mark.parametrize(
    ("level", "precision", "hidden"),
    [(level, precision, 8) for level in LEVELS for precision in ("ieee", "bf16" if "mkldnn" in level else "tf32")]
    + [("all", "bf16", 8), ("all", "bf16", 100), ("all", "tf32", 100)],
)
def test_any_precision_trains_and_stays_as_it_was_set(level, precision, hidden):
    expected = undisturbed(hidden)
    LEVELS[level].fp32_precision = precision
    before = precisions()
    np.testing.assert_allclose(train(hidden), expected, atol=0.02)
    assert precisions() == before


@pytest.mark.parametrize("precision", ["high", "medium"])
def test_the_older_flags_stay_too(precision):
    backends.cudnn.allow_tf32 = False
    torch.set_float32_matmul_precision(precision)
    before = precisions()
    train()
    assert (torch.get_float32_matmul_precision(), backends.cudnn.allow_tf32) == (precision, False)
    assert precisions() == before


@pytest.mark.parametrize("flushes", [True, False])
def test_denormals_and_threads_are_as_they_were(flushes):
    flushes &= torch.set_flush_denormal(flushes)  # Not every processor can.
    before = torch.get_num_threads()
    train()
    assert (sys.float_info.min / 2 == 0) == flushes
    assert torch.get_num_threads() == before

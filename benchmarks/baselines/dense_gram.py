"""GRAM as one would first write it: multi-hot visits padded to the longest, and attention over every code each step."""

import time
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy, binary_cross_entropy_with_logits

BATCH = 100
LEVELS = (1, 18, 136, 573)  # The nodes at each level of the hierarchy above the codes: as many as CCS has.
CASE_EVERY = 9  # Of an outcome's patients.
type Patient = list[np.ndarray]  # The codes of each visit.


@dataclass(frozen=True)
class Shape:
    patients: int
    visits: int
    codes: int
    codes_per_visit: float
    embedding: int
    hidden: int
    attention: int
    labels: int  # With 1, an outcome follows the last visit. With more, each visit predicts the next one's.


SHAPES = {  # The paper's three data sets and networks, with a tenth of Sutter's patients.
    "hf": Shape(30_727, 572_551, 5_689, 2.06, embedding=200, hidden=100, attention=100, labels=1),
    "mimic": Shape(7_499, 19_911, 4_893, 13.1, embedding=400, hidden=400, attention=100, labels=283),
    "sutter": Shape(25_855, 1_392_076, 10_437, 1.98, embedding=500, hidden=500, attention=100, labels=283),
}


def patients(shape: Shape) -> list[Patient]:
    """Generated ones, each with at least two visits. The n-th code is n times as rare as the first."""
    random = np.random.default_rng(0)
    visit_counts = random.geometric(1 / (shape.visits / shape.patients - 1), shape.patients) + 1
    code_counts = random.poisson(shape.codes_per_visit - 1, visit_counts.sum()) + 1
    frequency = 1 / (np.arange(shape.codes) + 1)
    codes = random.choice(shape.codes, code_counts.sum(), p=frequency / frequency.sum())
    visits = iter(np.split(codes, code_counts.cumsum()))
    return [[next(visits) for _ in range(count)] for count in visit_counts]


def ancestors(shape: Shape) -> np.ndarray:
    """code x node: itself, and then its ancestors up to the root. Each level is dealt out in turn to the one above."""
    columns = [place := np.arange(shape.codes)]
    for level in reversed(range(len(LEVELS))):
        place = place % LEVELS[level]
        columns.append(shape.codes + sum(LEVELS[:level]) + place)
    return np.column_stack(columns)


class DenseGram(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.nodes = shape, nn.Buffer(torch.from_numpy(ancestors(shape)))
        self.e = nn.Embedding.from_pretrained(
            torch.empty(shape.codes + sum(LEVELS), shape.embedding).uniform_(-0.1, 0.1), freeze=False
        )
        self.w, self.u = nn.Linear(2 * shape.embedding, shape.attention), nn.Linear(shape.attention, 1, bias=False)
        self.gru, self.dropout = nn.GRU(shape.embedding, shape.hidden), nn.Dropout(0.6)
        self.output = nn.Linear(shape.hidden, shape.labels)

    def forward(self, x: Tensor) -> Tensor:  # (time, patients, codes) -> (time, patients, labels)
        e = self.e(self.nodes)
        f = self.u(self.w(torch.cat([e[:, :1].expand(e.shape), e], -1)).tanh())
        g = (f.softmax(1) * e).sum(1)
        return self.output(self.dropout(self.gru((x @ g).tanh())[0]))

    def loss(self, batch: list[Patient]) -> Tensor:
        device = self.nodes.device
        x, y = (torch.from_numpy(_multi_hot(batch, n)).to(device) for n in (self.shape.codes, self.shape.labels))
        steps = torch.tensor([len(patient) - 1 for patient in batch], device=device)
        if self.shape.labels == 1:
            patient = torch.arange(len(batch), device=device)
            return binary_cross_entropy_with_logits(self(x)[steps, patient, 0], (patient % CASE_EVERY == 0).float())
        losses = binary_cross_entropy(self(x[:-1]).softmax(-1), y[1:], reduction="none").sum(-1)
        is_real = torch.arange(len(losses), device=device).unsqueeze(1) < steps
        return (losses * is_real / steps).sum() / len(batch)


def _multi_hot(batch: list[Patient], width: int) -> np.ndarray:
    """time x patient x code. A code's label is its remainder by the number of labels."""
    table = np.zeros((max(map(len, batch)), len(batch), width), np.float32)
    for number, patient in enumerate(batch):
        for moment, codes in enumerate(patient):
            table[moment, number, codes % width] = 1
    return table


def seconds_per_epoch(shape: Shape, device: torch.device, sampled: int) -> float:
    """With Adadelta and patients sorted by length; extrapolated from `sampled` batches at even steps."""
    people, model = sorted(patients(shape), key=len), DenseGram(shape).to(device)
    optimiser = torch.optim.Adadelta(model.parameters(), rho=0.95)
    batches = -(-len(people) // BATCH)
    sampled = min(sampled, batches)
    starts = BATCH * ((np.arange(sampled) + 0.5) * batches / sampled).astype(int)
    clock = []
    for start in (starts[0], *starts):  # The first only warms up.
        loss = model.loss(people[start : start + BATCH])
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        loss.item()  # This waits for a GPU.
        clock.append(time.perf_counter())
    return (clock[-1] - clock[0]) * batches / sampled

"""Seconds for one training epoch, beside the dense form of GRAM on the same data, sizes and batch size."""

import argparse
import json
import time
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from benchmarks.baselines import dense_gram
from omop_gram.gram.glove import starting_embeddings
from omop_gram.gram.kernels import product_type, tuned_for_training
from omop_gram.gram.sequences import Sequences
from omop_gram.gram.settings import ModelSettings, named
from omop_gram.gram.tasks import NextVisit, Outcome, Task
from omop_gram.gram.training import Trainer, best_device
from omop_gram.ragged import Ragged, offsets_of


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks train", description=__doc__)
    parser.add_argument("shape", choices=dense_gram.SHAPES)
    parser.add_argument("--baseline-batches", type=int, default=30, help="how many the dense form samples")
    parser.add_argument("--optimiser", choices=["adam", "adadelta"], default=ModelSettings.optimiser)
    chosen = parser.parse_args(arguments)
    shape = dense_gram.SHAPES[chosen.shape]
    task, ancestors = task_of(dense_gram.patients(shape), shape), Ragged.of(list(dense_gram.ancestors(shape)))
    settings = named("gram", f"paper-{chosen.shape}")
    if chosen.optimiser == "adam":
        settings = replace(settings, optimiser="adam", learning_rate=ModelSettings.learning_rate)

    Trainer(task.take(np.arange(settings.batch)), ancestors, settings, seed=0).epoch()  # the baseline warms up too
    trainer = Trainer(task, ancestors, settings, seed=0)
    started = time.perf_counter()
    trainer.epoch()
    seconds = time.perf_counter() - started

    started = time.perf_counter()
    trainer.epoch(1)  # which reuses the batches, where they fit
    later_seconds = time.perf_counter() - started

    started = time.perf_counter()
    starting_embeddings(task.sequences.visits, ancestors, settings.embedding, seed=0)
    glove_seconds = time.perf_counter() - started

    baseline = dense_gram.seconds_per_epoch(shape, best_device(), chosen.baseline_batches)
    figures = {
        "seconds_per_epoch": seconds,
        "baseline_seconds_per_epoch": baseline,
        "times_as_fast": baseline / seconds,
        "seconds_per_later_epoch": later_seconds,
        "later_times_as_fast": baseline / later_seconds,
        "glove_in_epochs": glove_seconds / seconds,
        "floor_seconds": gru_products(int(task.runs.lengths.sum()), settings),
    }
    case = {"shape": chosen.shape, "device": best_device().type, "optimiser": settings.optimiser}
    print(json.dumps(case | {name: round(value, 2) for name, value in figures.items()}))


def gru_products(visits: int, settings: ModelSettings) -> float:
    """Seconds for the GRU's matrix products alone, forward and backward, in large blocks and training's type."""
    device, rows, repeats = best_device(), 2048, 50
    kind = product_type(device, settings.hidden) or torch.float32
    inputs = torch.randn(rows, settings.embedding + settings.hidden, device=device).to(kind)
    weight = torch.randn(inputs.shape[1], 3 * settings.hidden, device=device).to(kind)

    def products() -> Tensor:
        gates = inputs @ weight
        return (gates @ weight.T)[0, 0] + (inputs.T @ gates)[0, 0]

    with tuned_for_training(settings.hidden):
        products().item()
        started = time.perf_counter()
        torch.stack([products() for _ in range(repeats)]).sum().item()
    return (time.perf_counter() - started) * visits / (rows * repeats)


def task_of(patients: list, shape: dense_gram.Shape) -> Task:
    """The baseline's patients and labels. Its multi-hot visits hold each code once."""
    visits = Ragged.of([np.unique(visit) for patient in patients for visit in patient])
    lengths = np.array([len(patient) for patient in patients])
    no_context = np.zeros((len(visits), 0), np.float32)
    sequences = Sequences(visits, no_context, offsets_of(lengths)[:-1], lengths, no_context[: len(patients)])
    if shape.labels == 1:
        return Outcome(sequences, np.arange(len(patients)) % 9 == 0)
    labels = Ragged.of([np.unique(visit % shape.labels) for patient in patients for visit in patient])
    return NextVisit(replace(sequences, lengths=lengths - 1), labels, shape.labels)

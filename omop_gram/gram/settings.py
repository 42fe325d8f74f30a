"""The model's settings. The paper's seven models differ only in `ancestors` and `glove`."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from omop_gram.errors import InputError

Ancestors = Literal["hierarchy", "none", "random", "parent", "parent_if_rare"]


@dataclass(frozen=True)
class ModelSettings:
    ancestors: Ancestors = "hierarchy"  # what a code attends to, or is replaced by
    glove: bool = True
    min_people: int = 5  # a node that fewer training people have gets no embedding
    rare_below: int | None = None  # for "parent_if_rare"; by default 100 visits, or 10 on small data

    max_visits: int = 200  # the GRU reads a history's latest; the linear path reads all

    embedding: int = 48
    hidden: int = 48
    attention: int = 16
    dropout: float = 0.3
    l2: float = 0.0003  # on everything but the GRU

    optimiser: Literal["adam", "adadelta"] = "adam"
    learning_rate: float = 0.005
    batch: int = 128
    max_epochs: int = 30
    patience: int = 2  # epochs without a better validation loss before training stops

    context: bool = True  # age, sex, time between visits and visit type
    linear_path: bool = True
    members: int = 5

    @property
    def attends(self) -> bool:
        return self.ancestors in ("hierarchy", "random")


_VARIANTS: dict[str, tuple[Ancestors, bool]] = {
    "gram+": ("hierarchy", True),
    "gram": ("hierarchy", False),
    "random-dag": ("random", False),
    "rnn+": ("none", True),
    "rnn": ("none", False),
    "simple-rollup": ("parent", False),
    "rollup-rare": ("parent_if_rare", False),
}
PAPER_MODELS = tuple(_VARIANTS)
MODELS = ("default", *PAPER_MODELS)


def _paper(embedding: int, hidden: int, l2: float) -> ModelSettings:
    sizes = ModelSettings(embedding=embedding, hidden=hidden, attention=100, l2=l2, dropout=0.6)
    return replace(sizes, optimiser="adadelta", learning_rate=1.0, batch=100, max_epochs=100, patience=5)


PRESETS = {
    "default": ModelSettings(),
    "paper-hf": _paper(200, 100, 0.001),
    "paper-mimic": _paper(400, 400, 0.0001),
    "paper-sutter": _paper(500, 500, 0.0001),
}


def named(model: str = "default", preset: str = "default", **changes: int | None) -> ModelSettings:
    """One of MODELS, with the sizes and optimiser of one of PRESETS. The paper's models read codes only."""
    for kind, name, known in (("method", model, MODELS), ("preset", preset, PRESETS)):
        if name not in known:
            raise InputError(f"Unknown {kind} {name!r}. Known ones: {', '.join(known)}.")
    given: dict[str, Any] = {name: value for name, value in changes.items() if value is not None}
    if min(given.values(), default=1) < 1:
        raise InputError(f"The settings {' and '.join(given)} must be at least 1.")
    if model != "default":
        ancestors, glove = _VARIANTS[model]
        codes_only = {"context": False, "linear_path": False, "members": 1, "min_people": 1, "patience": 5}
        given = {"ancestors": ancestors, "glove": glove, **codes_only, **given}
    return replace(PRESETS[preset], **given)

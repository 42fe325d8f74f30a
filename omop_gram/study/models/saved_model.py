"""A model on disk: `model.json`, weights and its card. It holds codes and counts, and no patient's data."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from safetensors import numpy as safetensors

from omop_gram.errors import InputError
from omop_gram.files import write_text
from omop_gram.files.formats import Format
from omop_gram.gram.model import Gram
from omop_gram.gram.settings import ModelSettings
from omop_gram.gram.training import best_device
from omop_gram.study.data.histories import CONTEXT, VISIT_CONTEXT
from omop_gram.study.data.outcome_signs import OutcomeSigns
from omop_gram.study.data.scope import AGEING, Scope
from omop_gram.study.definition import HEART_FAILURE, HF, Design
from omop_gram.study.models.reader import Reader
from omop_gram.study.models.risk_model import RiskModel
from omop_gram.study.models.vocabulary import ModelVocabulary

KIND = "omop-gram risk model"
DESCRIPTION_FILE, CARD_FILE = "model.json", "model-card.md"
_FEATURES = {"context": list(CONTEXT), "visit_context": list(VISIT_CONTEXT)}  # in the order of their weights
_FEATURES_OF_FORMAT_1 = {
    "context": [
        *("age", "female", "male", "age unknown", "age squared", "visits", "recent visits", "recent stays"),
        *("recent emergencies", "days since the last visit", "days since the first visit"),
    ],
    "visit_context": ["inpatient", "emergency", "outpatient", "days since the visit before"],
}

type Content = tuple[dict[str, Any], dict[str, np.ndarray]]  # the description and the weights


@dataclass(frozen=True)
class Origin:
    """What a model was trained to predict, for whom, and how."""

    study: str
    method: str
    seed: int
    hierarchy: Literal["ccs", "icd", "snomed"]
    design: Design
    population: str
    has_target_cohort: bool
    scope: Scope
    outcome: str
    outcome_name: str  # "heart failure", or the cohort in the warehouse where it was trained
    signs: OutcomeSigns
    parent: str | None = None  # the id of the model that this one recalibrates

    @property
    def is_biased(self) -> bool:
        """Format 1's default design kept only those who came back, and trained on other days than it scored on."""
        return self.scope.periods is None and not self.has_target_cohort


@dataclass(frozen=True)
class SavedModel:
    risk: RiskModel
    origin: Origin

    @cached_property
    def id(self) -> str:
        """The same for the same content, and for no other."""
        return _id(self._description, self._weights)

    def save(self, folder: Path, card: str) -> None:
        """The description is written last and names its weights, so a kill leaves either the old model or the new."""
        model_id = _id(self._description, self._weights)
        weights = folder / f"weights-{model_id}.safetensors"
        partial = weights.with_suffix(".partial")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(self._weights)
            partial.replace(weights)
            write_text(folder / DESCRIPTION_FILE, json.dumps({"id": model_id, **self._description}))
            write_text(folder / CARD_FILE, card)
            for old in set(folder.glob(f"weights-{'?' * len(self.id)}.safetensors")) - {weights}:
                old.unlink()
        except OSError as error:
            raise InputError(f"Cannot save the model in {folder}: {error.strerror}.") from None

    @cached_property
    def _description(self) -> dict[str, Any]:
        parts = {"origin": asdict(self.origin), "settings": asdict(self.risk.settings), "features": _FEATURES}
        vocabulary = vars(self.risk.reader.vocabulary)  # `asdict` would copy it, number by number
        return {"format": KIND, "format_version": FORMAT.version, **parts, "vocabulary": vocabulary}

    @cached_property
    def _weights(self) -> bytes:
        risk = self.risk
        arrays = {"linear": risk.linear, "blend": risk.blend}
        arrays |= {"context_scale": risk.reader.context_scale, "visit_range": risk.reader.visit_range}
        for member, network in enumerate(risk.networks):
            arrays |= {f"{member}.{name}": value.cpu().numpy() for name, value in network.state_dict().items()}
        return safetensors.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def holds_model(folder: Path) -> bool:
    return (folder / DESCRIPTION_FILE).exists()


def check_destination(folder: Path, study: str) -> None:
    """Fails now, not after training, and never overwrites another study's model or what is no model of ours."""
    if holds_model(folder) and (other := _read_description(folder).get("origin", {}).get("study", study)) != study:
        raise InputError(f"{folder} holds the model of the study {other}. Choose another folder.")
    probe = folder / ".writable"
    write_text(probe, "")
    probe.unlink()


def load_model(folder: Path) -> SavedModel:
    described = _read_description(folder)
    model_id = str(described.pop("id", ""))
    try:
        weights = (folder / f"weights-{Path(model_id).name}.safetensors").read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the weights in {folder}: {error.strerror}. Copy the whole folder.") from None
    if _id(described, weights) != model_id:
        raise InputError(f"The model in {folder} is damaged, or was edited after it was saved.")
    described, arrays = FORMAT.migrated((described, safetensors.load(weights)), described["format_version"], folder)
    if described["features"] != _FEATURES:
        raise InputError(f"The model in {folder} reads other features than this release computes. Retrain it.")
    settings = ModelSettings(**described["settings"])
    reader = Reader(ModelVocabulary(**described["vocabulary"]), arrays["context_scale"], arrays["visit_range"])
    networks = []
    for member in range(settings.members):
        with torch.random.fork_rng(devices=[]):
            network = Gram(
                settings, len(arrays["0.basic"]), 1, reader.visit_range.shape[1], reader.context_scale.shape[1]
            )
        network.load_state_dict({name: torch.tensor(arrays[f"{member}.{name}"]) for name in network.state_dict()})
        networks.append(network.to(best_device()).eval())
    parts = {"design": Design, "scope": Scope, "signs": OutcomeSigns}
    told = described["origin"]
    origin = Origin(**told | {name: kind(**_with_tuples(told[name])) for name, kind in parts.items()})
    model = SavedModel(
        RiskModel(settings, reader, networks, arrays["linear"], arrays["blend"], origin.design.horizons), origin
    )
    vars(model)["id"] = model_id  # One of an older format keeps the id under which its risks are stored.
    return model


def saved_card(folder: Path) -> str:
    path = folder / CARD_FILE
    return path.read_text("utf-8", "replace") if path.exists() else ""


def _from_format_1(content: Content) -> Content:
    """It had one horizon, and read no equivalents. The ages that it was trained on show in the context's range."""
    described, arrays = content
    origin, scale = described["origin"], arrays["context_scale"]
    described["features"], described["vocabulary"]["reads_equivalents"] = _FEATURES_OF_FORMAT_1, False
    arrays["blend"] = arrays["blend"][None]
    knew_ages = scale.shape[1] > 0 and scale[0, 3] == 0
    youngest, oldest = (int(age) for age in 60 + 20 * scale[:2, 0]) if knew_ages else (None, None)
    origin["scope"] = asdict(Scope(youngest, oldest and oldest + AGEING, bool(knew_ages and scale[1, 3]), False, None))
    is_heart_failure, _ = origin.pop("is_heart_failure"), origin.pop("has_outcome_cohort")
    name = HEART_FAILURE if is_heart_failure else origin["outcome"].removeprefix("The first entry into ")
    origin |= {"study": HF, "outcome_name": name, "signs": {"is_heart_failure": is_heart_failure}}
    return content


FORMAT = Format(migrations=(_from_format_1,))


def _with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def _read_description(folder: Path) -> dict[str, Any]:
    path = folder / DESCRIPTION_FILE
    try:
        described = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the folder that --save-model wrote.") from None
    except ValueError:
        raise InputError(f"{path} is damaged: it is not valid JSON.") from None
    if not isinstance(described, dict) or described.get("format") != KIND:
        raise InputError(f"{path} is not an omop-gram model.")
    if described.get("format_version") not in range(1, FORMAT.version + 1):
        raise InputError(f"{path} is damaged, or was written by a newer omop-gram. Upgrade to use it.")
    return described


def _id(description: dict[str, Any], weights: bytes) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode() + weights).hexdigest()[:12]

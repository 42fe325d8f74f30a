"""The studies of the scheduled job: each one's options, and the folder of its model."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from omop_gram.errors import InputError
from omop_gram.job import source_sizes
from omop_gram.job.inputs import Options
from omop_gram.study.definition import HF, Study
from omop_gram.study.models.saved_model import holds_model
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.studies.register import with_known_outcome

log = logging.getLogger(__name__)

_BESIDE_THE_STUDY = ("model", "save_model", "keep_better", "as_of")  # `predict` takes these itself.
# The options that a saved model does not settle.
_OF_SCORING = (
    *("target_cohort", "outcome_cohort", "patient_set", "cohort_table", "periods", "min_age", "max_age"),
    *("as_of", "explain", "threshold", "high_risk_cohort"),
)


@dataclass(frozen=True)
class ScheduledStudy:
    study: Study
    folder: Path  # of its current model
    options: Options  # of `predict`

    @classmethod
    def of(cls, name: str, options: Options) -> Self:
        try:
            study = Study.of(name, **{key: value for key, value in options.items() if key not in _BESIDE_THE_STUDY})
        except InputError as error:
            raise InputError(f"In the study {name}: {error}") from None
        usual = "model" if study.name == HF else f"model-{study.name}"
        return cls(study, Path(options.get("model") or options.get("save_model") or usual), options)

    def cohort_sizes(self, warehouse: Warehouse) -> dict[str, int]:
        cohorts = self.study.cohorts
        with suppress(InputError):  # A study without an outcome says so in its own stage.
            cohorts = with_known_outcome(warehouse.results, self.study, None).cohorts
        ids = [each for each in (cohorts.target, cohorts.outcome) if each is not None]
        return source_sizes.cohort_sizes(warehouse, ids, cohorts.table)

    @property
    def scoring_options(self) -> Options:
        return {name: self.options[name] for name in _OF_SCORING if name in self.options}


def scheduled(studies: Mapping[str, Options], predict_hf: Options, model: str | Path | None) -> list[ScheduledStudy]:
    """The study hf, and then the others. Two that shared a folder would replace each other's model."""
    others = [ScheduledStudy.of(name, options) for name, options in studies.items() if name != HF]
    found = [ScheduledStudy.of(HF, {**predict_hf, **studies.get(HF, {}), **({"model": model} if model else {})})]
    for each in others:
        for earlier in found:
            if each.study.name == earlier.study.name:
                raise InputError(f"The study {each.study.name} is given twice.")
            if each.folder.resolve() == earlier.folder.resolve():
                raise InputError(
                    f"The studies {earlier.study.name} and {each.study.name} both have their model in {each.folder}. "
                    "Give each its own `model`, in its own section and not in [predict] or OMOP_GRAM_MODEL."
                )
        found.append(each)
    return found


def with_models(studies: Sequence[ScheduledStudy]) -> list[ScheduledStudy]:
    """A folder that the user named must hold one, so its study stays, and fails."""
    kept = [each for each in studies if holds_model(each.folder) or each.options.get("model")]
    for each in studies:
        if each not in kept:
            log.warning(
                "Nobody is scored in the study %s: there is no model yet. Train one with `omop-gram run --retrain`.",
                each.study.name,
            )
    return kept

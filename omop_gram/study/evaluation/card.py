"""The facts about a model and its study that TRIPOD+AI asks authors to report, as text without small counts."""

import pandas as pd

from omop_gram.privacy import FEWEST_PATIENTS
from omop_gram.study.data import splits
from omop_gram.study.data.histories import CONTEXT
from omop_gram.study.data.records import as_dates
from omop_gram.study.evaluation.metrics import RESAMPLES, verdict
from omop_gram.study.models.risk_model import Sample
from omop_gram.study.models.saved_model import Origin, SavedModel


def model_card(
    model: SavedModel, origin: Origin, data: str, test: Sample, training: Sample | None, metrics: pd.DataFrame
) -> pd.DataFrame:
    """Without `training`, the card is of a validation, whose people and outcome `origin` describes."""
    design, settings = origin.design, model.risk.settings
    window = f"Days {design.gap_days + 1} to {design.gap_days + design.horizon_days} after the index date"
    deaths = "are left out" if design.deaths == "exclude" else "stay in, as non-cases unless the outcome came first"
    context = f"; {', '.join(name for name in CONTEXT if name != 'age unknown')}; each visit's type and interval"
    sections: dict[str, dict] = {
        "Data": {
            "source": data,
            "study": "Development and internal validation" if training else "Validation of a saved model",
            "training": training and _described(training),
            "test": _described(test),
        },
        "Participants": {
            "eligibility": f"{origin.population}, alive, with a diagnosis on record and no earlier outcome",
            "washout": f"{design.washout(origin.has_target_cohort)} days of observation before the index date",
            "follow-up": f"Required to the horizon, of cases and non-cases alike. People who die before it {deaths}",
            "design": "Matched case-control, recalibrated on a cohort" if design.case_control else "Cohort",
        },
        "Outcome": {"definition": origin.outcome, "time at risk": window},
        "Predictors": {
            "inputs": "Diagnoses known by the index date, a stay's from its end" + context * settings.context,
            "vocabulary": f"{len(model.risk.reader.vocabulary.nodes) - 1:,} codes and ancestors",
            "hierarchy": origin.hierarchy.upper(),
            "missing data": "Unknown age and sex have their own flags; an absent code counts as an absent diagnosis",
        },
        "Model": {
            "model_id": model.id,
            "model": origin.method,
            "networks": f"{settings.members} GRU of {settings.hidden} units on embeddings of {settings.embedding}; "
            f"ancestors: {settings.ancestors}"
            + "; started from GloVe" * settings.glove
            + "; blended with ridge logistic regression" * settings.linear_path,
            "training": f"{settings.optimiser.capitalize()}, batches of {settings.batch}, dropout {settings.dropout}, "
            f"L2 {settings.l2:.2g}, early stopping, seed {origin.seed}",
            "split": f"By {design.split}. {splits.TEST_SHARE:.0%} of people never train, tune or calibrate",
            "class imbalance": "Matched sampling" if design.case_control else "No resampling or weighting",
            "calibration": "Logistic, on people whom the network being calibrated did not train on",
        },
        "Performance": {
            "verdict": verdict(metrics),
            "intervals": f"95%, from {RESAMPLES} resamples of people",
            "fairness": "Reported by sex and age group, where a group has enough cases",
        },
        "Limits": {
            "outcome": "A recorded code, not an adjudicated diagnosis. Care given elsewhere is not seen",
            "use": "For research. Validate it, and recalibrate it, before use in another place or time",
        },
    }
    rows = [(section, item, value) for section, items in sections.items() for item, value in items.items() if value]
    return pd.DataFrame(rows, columns=["section", "item", "value"]).rename_axis("position").reset_index()


def _described(sample: Sample) -> str:
    years = as_dates(sample.entries.day.quantile([0.01, 0.99])).astype("datetime64[Y]")
    counts = [len(sample.labels), sample.entries.person.nunique(), sample.labels.sum()]
    entries, people, cases = (f"{n:,}" if n >= FEWEST_PATIENTS else f"under {FEWEST_PATIENTS}" for n in counts)
    return f"{entries} index dates of {people} people, {cases} followed by the outcome; years {years[0]} to {years[1]}"

"""The facts about a model and its study that TRIPOD+AI asks authors to report, as text without small counts."""

import pandas as pd

from omop_gram.privacy import FEWEST_PATIENTS
from omop_gram.study.data.histories import CONTEXT
from omop_gram.study.data.observation import PERIODS_DESCRIBED, RISK_CONDITIONS
from omop_gram.study.data.population import CURRENT_DAYS
from omop_gram.study.data.records import as_dates
from omop_gram.study.data.source import Source
from omop_gram.study.definition import Design
from omop_gram.study.evaluation.backtest import calibration_verdict
from omop_gram.study.evaluation.metrics import RESAMPLES, verdict
from omop_gram.study.models.saved_model import Origin, SavedModel

_SHOWN = {"auroc": "AUROC", "brier": "Brier score", "observed_over_expected": "observed over expected"}


def risk_meaning(origin: Origin) -> str:
    """In one sentence, what the model's risk is the chance of."""
    design, signs = origin.design, origin.signs
    event = "a death of" if signs.is_death else "an entry into"
    what = origin.outcome_name if signs.is_heart_failure else f"{event} {origin.outcome_name}"
    verb = "first recorded" if design.lookback_days is None and not signs.is_death else "recorded"
    competing = "any other death" if signs.is_death else "death"
    alive = f", before {competing}" if design.deaths == "keep" else ", if the person survives them"
    where = RISK_CONDITIONS[origin.scope.periods]
    return f"The risk is the chance that {what} is {verb} in {_window(design)}{alive}{where}."


def model_card(
    model: SavedModel,
    origin: Origin,
    source: Source,
    samples: dict[str, pd.DataFrame],
    tested_on: str,
    metrics: pd.DataFrame,
    backtest: pd.DataFrame,
) -> pd.DataFrame:
    """`samples` are entries by their use. Without "training", the card is of a validation that `origin` describes."""
    design, settings = origin.design, model.risk.settings
    deaths = "are left out" if design.deaths == "exclude" else "count as a competing event"
    context = f"; {', '.join(name for name in CONTEXT if name != 'age unknown')}; each visit's type and interval"
    earlier = (
        "earlier outcome" if design.lookback_days is None else f"outcome in the {design.lookback_days} days before"
    )
    is_by_visits = source.period_kind == "events" and not origin.has_target_cohort
    recalibrated = origin.parent and f"Of model {origin.parent}: a new slope and intercept, fitted on this warehouse"
    sections: dict[str, dict] = {
        "Data": {
            "source": source.described,
            "study": "Development and internal validation" if "training" in samples else "Validation of a saved model",
            "observation": PERIODS_DESCRIBED[source.period_kind],
            **{use: _described(entries) for use, entries in samples.items()},
        },
        "Participants": {
            "eligibility": f"{origin.population}, alive and with no {earlier}"
            + f"; with a diagnosis in the {CURRENT_DAYS} days before" * is_by_visits,
            "ages": origin.scope.ages_described,
            "washout": f"{design.washout(origin.has_target_cohort)} days of observation before the index date",
            "follow-up": f"People who are lost before the horizon are censored. Deaths before it {deaths}",
            "design": "Matched case-control, recalibrated on a cohort" if design.case_control else "Cohort",
        },
        "Outcome": {
            "definition": origin.outcome,
            "meaning of the risk": risk_meaning(origin),
            "time at risk": _window(design).capitalize(),
            "other horizons": ", ".join(f"{days} days" for days in design.other_horizons),
        },
        "Predictors": {
            "inputs": "Diagnoses known by the index date, a stay's from its end" + context * settings.context,
            "vocabulary": f"{len(model.risk.reader.vocabulary.nodes) - 1:,} codes and ancestors",
            "hierarchy": origin.hierarchy.upper(),
            "missing data": "Unknown age and sex have their own flags; an absent code counts as an absent diagnosis",
        },
        "Model": {
            "model_id": model.id,
            "parent": origin.parent,
            "recalibration": recalibrated,
            "model": origin.method,
            "networks": f"{settings.members} GRU of {settings.hidden} units on embeddings of {settings.embedding}; "
            f"ancestors: {settings.ancestors}"
            + "; started from GloVe" * settings.glove
            + "; blended with ridge logistic regression" * settings.linear_path,
            "training": f"{settings.optimiser.capitalize()}, batches of {settings.batch}, dropout {settings.dropout}, "
            f"L2 {settings.l2:.2g}, early stopping, seed {origin.seed}",
            "split": f"By {design.split}. Tested on {tested_on}",
            "class imbalance": "Matched sampling" if design.case_control else "No resampling or weighting",
            "calibration": "Logistic, on people whom the network being calibrated did not train on",
        },
        "Performance": {
            **_figures(metrics),
            "verdict": verdict(metrics),
            "backtest": calibration_verdict(backtest[backtest.n_cases >= FEWEST_PATIENTS]),
            "intervals": f"95%, from {RESAMPLES} resamples of people",
            "fairness": "Reported by sex, age group, race and ethnicity, where a group has enough cases",
        },
        "Limits": {
            "outcome": "A recorded code, not an adjudicated diagnosis. Care given elsewhere is not seen",
            "use": "For research. Validate it, and recalibrate it, before use in another place or time",
        },
    }
    rows = [(section, item, value) for section, items in sections.items() for item, value in items.items() if value]
    return pd.DataFrame(rows, columns=["section", "item", "value"]).rename_axis("position").reset_index()


def as_markdown(card: pd.DataFrame) -> str:
    lines = [f"# Model {card.value[card.item == 'model_id'].item()}"]
    for section, rows in card.groupby("section", sort=False):
        lines += [
            "",
            f"## {section}",
            "",
            *(f"- **{item}**: {value}" for item, value in rows[["item", "value"]].to_numpy()),
        ]
    return "\n".join(lines) + "\n"


def _window(design: Design) -> str:
    return f"days {design.gap_days + 1} to {design.gap_days + design.horizon_days} after the index date"


def _figures(metrics: pd.DataFrame) -> dict[str, str]:
    ours = metrics[(metrics.subgroup == "all") & (metrics.n_cases >= FEWEST_PATIENTS)].drop_duplicates("metric")
    shown = ours[ours.metric.isin(_SHOWN)].itertuples()
    return {_SHOWN[row.metric]: f"{row.value:.3f} ({row.low:.3f} to {row.high:.3f})" for row in shown}


def _described(sample: pd.DataFrame) -> str:
    years = as_dates(sample.day.quantile([0.01, 0.99])).astype("datetime64[Y]")
    counts = [len(sample), sample.person.nunique(), sample.label.sum()]
    entries, people, cases = (f"{n:,}" if n >= FEWEST_PATIENTS else f"under {FEWEST_PATIENTS}" for n in counts)
    return f"{entries} index dates of {people} people, {cases} followed by the outcome; years {years[0]} to {years[1]}"

"""The review page: one HTML file in which a person decides on each proposal and saves a Usagi file."""

from collections import defaultdict
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from omop_gram.files import write_text
from omop_gram.labs.review import usagi
from omop_gram.labs.values import DECILES
from omop_gram.privacy import FEWEST_PATIENTS


def write_review_page(codes: pd.DataFrame, candidates: pd.DataFrame, path: str | Path) -> None:
    """Writes a page that needs no server and no network. It holds aggregates only."""

    def read(name: str) -> str:
        return (files("omop_gram.report") / "review" / name).read_text("utf-8")

    path = Path(path)
    data = _page_data(codes, candidates) | {"fileName": f"{path.stem}.usagi.csv"}
    environment = jinja2.Environment(autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    script = "\n".join(read(name) for name in ["decisions.js", "plot.js", "page.js"])
    write_text(
        path, environment.from_string(read("page.html")).render(data=data, style=read("page.css"), script=script)
    )


def _page_data(codes: pd.DataFrame, candidates: pd.DataFrame) -> dict[str, Any]:
    ranked = candidates.dropna(subset="loinc").sort_values("rank", kind="stable")
    # Many codes share their targets and references, so each is stored once and candidates hold its number.
    targets: dict[tuple[str, int, str], int] = {}
    references: dict[tuple[float, ...] | None, int] = {}
    by_code = defaultdict(list)
    texts = ranked.reindex(columns=[*usagi.KEY, "loinc", "concept_id", "concept_name", "probability", "evidence"])
    texts = texts.fillna({"concept_id": 0, "concept_name": "", "probability": 0, "evidence": ""})
    reference_deciles = _figures(ranked, [f"reference_{decile}" for decile in DECILES])
    for row, deciles in zip(texts.itertuples(), reference_deciles, strict=True):
        target = targets.setdefault((row.loinc, int(row.concept_id), row.concept_name), len(targets))
        reference = references.setdefault(deciles, len(references))
        by_code[row.source, row.code, row.unit].append([target, round(row.probability, 3), row.evidence, reference])

    rows = usagi.proposals(codes, candidates)
    described = codes.reindex(columns=[*usagi.KEY, "ucum", "name", "specimen", "shortfall"]).astype(object).fillna("")
    counts = codes.reindex(columns=["n_patients", "n_results"]).astype("float64")
    withheld = counts.min(axis="columns").between(1, FEWEST_PATIENTS - 1)
    described = described.assign(
        rows=usagi.volume(codes),
        status=rows[usagi.CONFIDENCE].to_numpy(),
        withheld=withheld,
        deciles=_figures(codes.reindex(columns=DECILES).mask(withheld), DECILES),
        normal=_figures(codes, ["range_low", "range_high"]),
        candidates=[by_code[key] for key in codes[usagi.KEY].itertuples(index=False, name=None)],
        usagi=rows.to_numpy().tolist(),
    )
    return {
        "columns": list(rows.columns),
        "targets": list(targets),
        "references": list(references),
        "codes": described.sort_values("rows", ascending=False, kind="stable").to_dict("records"),
    }


def _figures(frame: pd.DataFrame, columns: list[str]) -> list[tuple[float, ...] | None]:
    """Each row's figures, to as many digits as a plot can show; None where one is missing."""
    values = frame.reindex(columns=columns).astype("float64")
    complete = (values.abs() < float("inf")).all(axis="columns")
    return [
        tuple(float(f"{value:.4g}") for value in row) if known else None
        for row, known in zip(values.to_numpy().tolist(), complete, strict=True)
    ]

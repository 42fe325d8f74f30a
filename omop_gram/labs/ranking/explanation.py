"""The evidence for a candidate, in a laboratory's words."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from omop_gram.labs.catalogue import CONTRADICTS, suitability
from omop_gram.labs.ranking.ranker import Ranker
from omop_gram.labs.units.spelling import Unit, read_unit
from omop_gram.privacy import FEWEST_PATIENTS


def unit_readings(ranker: Ranker, ranked: pd.DataFrame) -> list[Unit]:
    """Each row's unit. An ambiguous one, such as G/L, is read in the way that suits the candidate."""
    properties = ranker.knowledge.catalogue.table.property.to_numpy()[ranked.concept]
    units = list(map(read_unit, ranker.site.table.unit.iloc[ranked.row].tolist()))
    return [
        max(unit.readings, key=lambda it: suitability(Unit(it.ucum, it.kind), name)) if unit.alternative else unit
        for unit, name in zip(units, properties, strict=True)
    ]


def reference_deciles(ranker: Ranker, ranked: pd.DataFrame, units: list[Unit]) -> np.ndarray:
    """Other sites' deciles in the local unit; NaN where there are none."""
    deciles, at = np.full((len(ranked), 9), np.nan), np.flatnonzero(ranked["sample"] >= 0)
    theirs = ranker.knowledge.reference.samples[ranked["sample"].to_numpy()[at]]
    converts = (theirs.dimension != "") & (theirs.dimension == np.array([units[n].dimension for n in at], object))
    deciles[at] = theirs.deciles * np.where(converts, theirs.scale / [units[n].scale for n in at], 1)[:, None]
    return deciles


def explain(ranker: Ranker, ranked: pd.DataFrame, units: list[Unit], their_median: np.ndarray) -> list[str]:
    site, names, table = ranker.site, ranker.knowledge.names, ranker.knowledge.catalogue.table
    row, term, partner = (ranked[name].to_numpy() for name in ("row", "term", "partner"))
    facts = ranked.rename(columns=lambda name: name.replace(" ", "_")).assign(
        matched=names.texts.take(names.text[term]).to_pylist(),
        partner_code=site.table.code.to_numpy()[partner],
        partner_name=site.table.name.to_numpy()[partner],
        unit=np.array(units, object),
        spelling=site.table.unit.to_numpy()[row],
        specimen=site.specimen[row],
        textual=site.textual[row],
        has_results=~np.isnan(site.deciles[row, 4]),
        median=site.deciles[row, 4],
        may_show=(site.table.n_patients >= FEWEST_PATIENTS).to_numpy()[row],
        their_median=their_median,
        property=table.property.to_numpy()[ranked.concept],
        system=table.system.to_numpy()[ranked.concept],
    )
    return ["; ".join(_clauses(it)) for it in facts.itertuples()]


def _clauses(it: Any) -> Iterator[str]:
    if it.name >= 0.3:
        verb = "matches" if it.name > 0.9 else "resembles" if it.name > 0.6 else "partly resembles"
        yield f'Name {verb} "{it.matched}"'
    else:
        yield "Name gives no support"
    yield from _unit_clauses(it)
    if it.specimen and it.system:
        verdict = "is not" if it.specimen_contradicts else "fits"
        yield f"specimen {it.specimen} {verdict} {it.system}"
    elif it.system:
        yield "no specimen stated"
    if it.compared:
        verdict = "close to" if it.closeness > 0.6 else "near" if it.closeness > 0.3 else "far from"
        ours = "normal range"
        if it.has_results:
            ours = f"median {it.median:.4g}" if it.may_show else "the distribution"
        yield f"{ours} is {verdict} other sites' values (median {it.their_median:.3g})"
    if it.linked_concept >= 0.2:
        named = f" ({it.partner_name})" if it.partner_name not in ("", it.partner_code) else ""
        yield f"resembles local code {it.partner_code}{named}, mapped to this code"
    elif it.concept_used_here:
        yield "already used at this site"
    if getattr(it, "panel", ""):
        yield f"drawn together with {it.panel}"
    yield "a common test" if it.common_family > 0.35 else "a less common test" if it.common_family else "a rare test"


def _unit_clauses(it: Any) -> Iterator[str]:
    unit = it.unit
    if it.textual:
        yield (
            "text results suit a qualitative test"
            if it.qualitative
            else "results are text, but the test is quantitative"
        )
    elif unit.kind and it.property:
        fit = suitability(unit, it.property)
        verdict = "contradicts" if it.unit_contradicts else "is seen with" if fit == CONTRADICTS else "suits"
        ambiguous = f" (read from the ambiguous {it.spelling})" if read_unit(it.spelling).alternative else ""
        yield f"unit {unit.ucum}{ambiguous} {verdict} the property {it.property}"
    elif not unit.kind:
        yield "no unit that can be read"

"""Fits what lab mapping ships with: `python -m benchmarks fit_mapping [--without SITE] [--out FOLDER]`."""

import argparse
import json
import tempfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import omop_gram
from benchmarks import SHARED
from benchmarks.mapping_exercises import EXERCISES, generate
from omop_gram.labs.catalogue import Catalogue, Vocabulary, read_loinc_table
from omop_gram.labs.codes import Site, frequencies, read_codes, standardised
from omop_gram.labs.ranking.evidence import Evidence
from omop_gram.labs.ranking.fitted import SHIPPED, Fitted, popularity_of_rank
from omop_gram.labs.ranking.knowledge import Knowledge, concept_popularity, index_names
from omop_gram.labs.ranking.mapped import Mapped
from omop_gram.labs.ranking.network import Lists, Network
from omop_gram.labs.ranking.ranker import training_lists
from omop_gram.labs.reference import FIGURES, rounded
from omop_gram.labs.text.name_index import NameIndex
from omop_gram.labs.units.spelling import CONTRADICTS, read_unit
from omop_gram.labs.values import DECILES, between
from omop_gram.warehouse.extract.loinc import read_vocabulary

DATA = SHARED / "data"
LOINC = DATA / "loinc/Loinc.csv.gz"
SITES = ("mimic4", "amsterdam", "finngen")
VALUES = ["mean", "sd", *DECILES, "range_low", "range_high"]
NO_PAIRS = Network.untrained(0, 1, 1)  # For where no pair is scored.
MOST_CODES = 700  # Of one site, in each guise.
# Each site is also seen as a poorer or a richer one: the guise's weight, the columns hidden, the share already mapped.
GUISES = {
    "as it is": (1.0, [], 0),
    "no synonyms": (0.3, [], 0),
    "no values": (0.3, VALUES, 0),
    "no units": (0.15, ["unit"], 0),
    "names and units": (0.3, ["n_results", "n_text", *VALUES], 0),
    "names only": (0.1, ["unit", "n_results", "n_text", *VALUES], 0),
    "no specimen": (0.1, ["specimen"], 0),
    "no names": (0.15, ["name", "specimen"], 0),
    "half mapped": (0.3, [], 0.5),
    "all mapped": (0.3, [], 1),
}


def read(path: Path, **options: Any) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


@cache
def labelled(site: str) -> pd.DataFrame:
    """All of a site's codes, with the answer in `loinc` where there is one."""
    if site in EXERCISES:
        listed = concept_popularity(names().catalogue, popularity())
        return standardised(
            generate(site, names().catalogue, (listed["listed"] + listed["network"]) / 2, network_reference())
        )
    codes = read_codes(DATA / f"labs/{site}.csv").drop(columns="loinc")
    return codes.merge(read(DATA / f"labs/{site}.answers.csv"), how="left").fillna({"loinc": ""})


def hidden(codes: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Where names are hidden, codes that spell a name are numbered."""
    if "name" in columns:
        codes = codes.assign(code=pd.factorize(codes.code)[0].astype(str))
    return codes.assign(**{name: "" if name in ("name", "specimen", "unit") else np.nan for name in columns})


def share_of(texts: pd.Series) -> pd.Series:
    """A fixed number from 0 to 1 for each text."""
    return texts.map(lambda text: zlib.crc32(text.encode()) % 1000 / 1000)


@cache
def vocabulary() -> Vocabulary:
    with tempfile.TemporaryDirectory() as folder, omop_gram.connect(f"duckdb:///{folder}/loinc.duckdb") as warehouse:
        omop_gram.load(warehouse, DATA / "vocabulary")
        return read_vocabulary(warehouse)


@cache
def names(*, synonyms: bool = True) -> NameIndex:
    full = vocabulary().completed_by(read_loinc_table(LOINC))
    return index_names(Catalogue(full if synonyms else Vocabulary(vocabulary().concepts)), popularity())


@cache
def popularity() -> pd.DataFrame:
    """The network's tests are found by name or LOINC code: the vocabulary's real ids would favour labelled codes."""
    table, network = read(LOINC), read(DATA / "labs/ohdsi_network_units.csv.gz")

    def plain(names: pd.Series) -> pd.Series:
        return names.str.lower().str.replace("/100 ", "/").str.replace(r"\W", "", regex=True)

    rank = pd.to_numeric(network.lab_test_freq_rank, errors="coerce")
    by_name = rank.groupby(plain(network["concept_name.x"])).min()
    codes = read(DATA / "labs/ohdsi_network_distributions.csv").drop_duplicates("conceptId").set_index("conceptId")
    by_code = rank.groupby(network.conceptId.map(codes.concept_code)).min()
    network_rank = table.LOINC_NUM.map(by_code).fillna(plain(table.LONG_COMMON_NAME).map(by_name))
    ranks = {"listed": table.COMMON_TEST_RANK.astype(int), "network": network_rank}
    found = pd.DataFrame(
        {"loinc": table.LOINC_NUM, "ucum": table.EXAMPLE_UCUM_UNITS.str.split(";").str[0]}
        | {name: popularity_of_rank(ranks[name]).round(2) for name in ranks}
    )
    return found[found.listed + found.network > 0]


@cache
def network_reference() -> pd.DataFrame:
    rows = pd.read_csv(DATA / "labs/ohdsi_network_distributions.csv", dtype={"unitConceptId": str})
    units = read(DATA / "vocabulary/CONCEPT.csv.gz", sep="\t", quoting=3).query("vocabulary_id == 'UCUM'")
    ucum = rows.unitConceptId.map(units.set_index("concept_id").concept_code).fillna("")
    low, middle, high = (rows[f"kb_{name}_median"].to_numpy(float) for name in ("p01_value", "p50", "p99_value"))
    figures = pd.DataFrame(between(low, middle, high, 2.33), columns=DECILES)
    figures = figures.assign(loinc=rows.concept_code, ucum=[read_unit(unit).ucum for unit in ucum])
    return _credible(figures[(low <= middle) & (middle <= high) & (low < high)])


@cache
def site_reference(site: str) -> pd.DataFrame:
    """The median of each figure over the site's codes for one LOINC code and unit."""
    codes = labelled(site).query("loinc != ''")
    codes = codes.assign(ucum=[read_unit(unit).ucum for unit in codes.unit])
    codes.loc[codes.n_patients < 11, DECILES] = np.nan
    typical = codes[codes.n_results >= 0.02 * codes.groupby(["loinc", "ucum"]).n_results.transform("max")]
    rows = _credible(typical.groupby(["loinc", "ucum"], as_index=False)[FIGURES[1:]].median())
    volume = codes.groupby("loinc").n_results.sum()
    used = pd.DataFrame({"loinc": volume.index, "frequency": frequencies(volume.to_numpy()).round(2)})
    return used.merge(rows, how="left").fillna({"ucum": ""})


def _credible(rows: pd.DataFrame) -> pd.DataFrame:
    """Without the rows whose unit contradicts their code, or that lack a unit which the code needs."""
    catalogue = names().catalogue
    concept = catalogue.find(rows.loinc)
    fit = catalogue.suitability(concept, list(map(read_unit, rows.ucum)))
    rows = rows[(concept >= 0) & (fit != CONTRADICTS) & ((rows.ucum != "") | catalogue.dimensionless[concept])]
    return rows.assign(**rounded(rows.reindex(columns=FIGURES[1:]), 3))


def reference(sites: Sequence[str]) -> pd.DataFrame:
    rows = pd.concat([network_reference(), *map(site_reference, sites)])
    return rows.reindex(columns=["loinc", "ucum", *FIGURES]).sort_values(["loinc", "ucum"], kind="stable")


@cache
def _site(site: str, hide: tuple[str, ...], synonyms: bool) -> Site:
    return Site(hidden(labelled(site), hide), names(synonyms=synonyms).vocabulary)


def fit_pairs(sites: Sequence[str]) -> Network:
    parts = []
    for site in sites:
        for weight, hide, _ in (GUISES[name] for name in ("as it is", "no values", "no units", "no names")):
            prepared = _site(site, tuple(hide), True)
            lists = Mapped(
                names().catalogue, prepared, names().catalogue.find(prepared.table.loinc), NO_PAIRS
            ).pair_lists()
            parts.append(replace(lists, weight=lists.weight * weight / np.sqrt(max(len(lists), 1))))
    lists = Lists.joined(parts)
    return Network.untrained(lists.features.shape[2], 2, 12).trained(
        lists, steps=4000, rate=0.01, pull=3e-4, towards_self=False
    )


@cache
def _knowledge(sites: tuple[str, ...], synonyms: bool) -> Knowledge:
    return Knowledge(names(synonyms=synonyms), [reference(sites)], popularity())


@cache
def _is_contradicted(site: str) -> np.ndarray:
    """Answers that their own unit speaks against are often a labeller's slips."""
    codes, catalogue = labelled(site), names().catalogue
    return catalogue.suitability(catalogue.find(codes.loinc), list(map(read_unit, codes.unit))) == CONTRADICTS


def ranking_lists(site: str, others: Sequence[str], pairs: Network) -> Lists:
    """A site's codes as a stranger's: its own answers are in no reference figure."""
    parts = []
    for turn, (guise, (weight, hide, share_mapped)) in enumerate(GUISES.items()):
        if site in EXERCISES and (share_mapped or "name" in hide):
            continue
        index = names(synonyms=guise != "no synonyms")
        prepared = _site(site, tuple(hide), guise != "no synonyms")
        answers = index.catalogue.find(prepared.table.loinc)
        given = np.where(share_of(prepared.table.code) < share_mapped, answers, -1)
        knowledge = _knowledge(tuple(others), guise != "no synonyms")
        evidence = Evidence(knowledge, prepared, Mapped(index.catalogue, prepared, given, pairs))
        most = MOST_CODES * (4 if guise == "as it is" else 1)
        rows = np.sort(np.random.default_rng(turn).permutation(np.flatnonzero(answers >= 0))[:most])
        lists = training_lists(evidence, rows, answers[rows])
        # A large site counts for more than a small one, but not in proportion; so does a code with many local twins.
        twins = np.bincount(answers[answers >= 0])[answers[rows]] ** -0.5
        twins *= np.where(_is_contradicted(site)[rows], 0.3, 1)
        # Which method an unmapped site's labeller prefers is a habit, and teaches the next site little.
        strictness = 1 if site in EXERCISES else 0.5 if share_mapped else 0
        weights = twins / twins.sum() * weight * min((answers >= 0).sum(), 1500) ** 0.3
        parts.append(replace(lists, weight=weights, strictness=np.full(len(lists), strictness)))
    return Lists.joined(parts)


@cache
def _exercises() -> Lists:
    return Lists.joined([ranking_lists(site, [], NO_PAIRS) for site in EXERCISES])


def fit_ranker(lists: Lists) -> Network:
    return Network.untrained(lists.features.shape[2], 6, 16).trained(
        lists, steps=2400, rate=0.015, pull=1.2e-3, towards_self=False
    )


def fit(sites: Sequence[str]) -> Fitted:
    pairs = fit_pairs(sites)
    lists = [ranking_lists(site, [other for other in sites if other != site], pairs) for site in sites]
    return Fitted(fit_ranker(Lists.joined([*lists, _exercises()])), pairs, reference(sites), popularity())


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks fit_mapping", description=__doc__)
    parser.add_argument("--without", choices=SITES)
    parser.add_argument("--out", type=Path, default=SHIPPED)
    chosen = parser.parse_args(arguments)
    sites = [site for site in SITES if site != chosen.without]
    fit(sites).write(chosen.out)
    print(json.dumps({"fitted_on": sites, "folder": str(chosen.out)}))

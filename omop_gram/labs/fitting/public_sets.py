"""The public lab sets from which what ships is fitted. docs/design/public-data.md gives their sources and forms."""

from collections.abc import Sequence
from csv import QUOTE_NONE
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from omop_gram.labs.catalogue import Catalogue, Vocabulary, read_loinc_table
from omop_gram.labs.codes import frequencies, read_codes, standardised
from omop_gram.labs.fitting.exercises import EXERCISES, generate
from omop_gram.labs.ranking.fitted import popularity_of_rank
from omop_gram.labs.ranking.knowledge import concept_popularity, index_names
from omop_gram.labs.reference import FIGURES, rounded
from omop_gram.labs.text.name_index import NameIndex
from omop_gram.labs.units.spelling import read_unit
from omop_gram.labs.values import DECILES, between
from omop_gram.privacy import FEWEST_PATIENTS

SITES = ("mimic4", "amsterdam", "finngen")
_PERCENTILE_99 = 2.33  # In standard deviations from the median.
_ATYPICAL = 0.02  # A code with less than this share of its commonest twin's results gives no reference figures.


class PublicSets:
    """The sets in `folder`, read against a warehouse's LOINC `vocabulary`."""

    def __init__(self, folder: Path, vocabulary: Vocabulary) -> None:
        self.folder, self._vocabulary, self.loinc_table = folder, vocabulary, folder / "loinc/Loinc.csv.gz"
        self.labelled, self.names = cache(self._labelled), cache(self._names)
        network = self._read("labs/ohdsi_network_distributions.csv")
        self.popularity = self._popularity(network)
        self.catalogue = self.names(True).catalogue
        self._network_reference = self._reference_of_network(network)

    def reference(self, sites: Sequence[str]) -> pd.DataFrame:
        """Typical values by LOINC code and unit, from OHDSI's network and from these sites."""
        rows = pd.concat([self._network_reference, *map(self._reference_of_site, sites)])
        return rows.reindex(columns=["loinc", "ucum", *FIGURES]).sort_values(["loinc", "ucum"], kind="stable")

    def contradicted(self, loinc: pd.Series, units: pd.Series) -> np.ndarray:
        """Whether each unit speaks against the LOINC code beside it."""
        return self.catalogue.contradicted(self.catalogue.find(loinc), map(read_unit, units))

    def _read(self, name: str, **options: Any) -> pd.DataFrame:
        return pd.read_csv(self.folder / name, dtype=str, keep_default_na=False, **options)

    def _labelled(self, site: str) -> pd.DataFrame:
        """All of a site's codes, with the answer in `loinc` where there is one."""
        if site in EXERCISES:
            listed, network = concept_popularity(self.catalogue, self.popularity).values()
            return standardised(generate(site, self.catalogue, (listed + network) / 2, self._network_reference))
        codes = read_codes(self.folder / f"labs/{site}.csv").drop(columns="loinc")
        return codes.merge(self._read(f"labs/{site}.answers.csv"), how="left").fillna({"loinc": ""})

    def _names(self, synonyms: bool) -> NameIndex:
        full = self._vocabulary.completed_by(read_loinc_table(self.loinc_table))
        return index_names(Catalogue(full if synonyms else Vocabulary(self._vocabulary.concepts)), self.popularity)

    def _popularity(self, network: pd.DataFrame) -> pd.DataFrame:
        """The network's tests are found by name or LOINC code: a vocabulary's ids might favour labelled codes."""
        table, used = self._read("loinc/Loinc.csv.gz"), self._read("labs/ohdsi_network_units.csv.gz")

        def plain(names: pd.Series) -> pd.Series:
            return names.str.lower().str.replace("/100 ", "/").str.replace(r"\W", "", regex=True)

        rank = pd.to_numeric(used.lab_test_freq_rank, errors="coerce")
        by_name = rank.groupby(plain(used["concept_name.x"])).min()
        codes = network.drop_duplicates("conceptId").set_index("conceptId").concept_code
        by_code = rank.groupby(used.conceptId.map(codes)).min()
        network_rank = table.LOINC_NUM.map(by_code).fillna(plain(table.LONG_COMMON_NAME).map(by_name))
        ranks = {"listed": table.COMMON_TEST_RANK.astype(int), "network": network_rank}
        found = pd.DataFrame(
            {"loinc": table.LOINC_NUM, "ucum": table.EXAMPLE_UCUM_UNITS.str.split(";").str[0]}
            | {name: popularity_of_rank(ranks[name]).round(2) for name in ranks}
        )
        return found[found.listed + found.network > 0]

    def _reference_of_network(self, rows: pd.DataFrame) -> pd.DataFrame:
        units = self._read("vocabulary/CONCEPT.csv.gz", sep="\t", quoting=QUOTE_NONE).query("vocabulary_id == 'UCUM'")
        ucum = rows.unitConceptId.map(units.set_index("concept_id").concept_code).fillna("")
        low, middle, high = (
            pd.to_numeric(rows[f"kb_{name}_median"], errors="coerce").to_numpy(float)
            for name in ("p01_value", "p50", "p99_value")
        )
        figures = pd.DataFrame(between(low, middle, high, _PERCENTILE_99), columns=DECILES)
        figures = figures.assign(loinc=rows.concept_code, ucum=[read_unit(unit).ucum for unit in ucum])
        return self._credible(figures[(low <= middle) & (middle <= high) & (low < high)])

    def _reference_of_site(self, site: str) -> pd.DataFrame:
        """The median of each figure over the site's codes for one LOINC code and unit."""
        codes = self.labelled(site).query("loinc != ''")
        codes = codes.assign(ucum=[read_unit(unit).ucum for unit in codes.unit])
        codes.loc[codes.n_patients < FEWEST_PATIENTS, DECILES] = np.nan
        typical = codes[codes.n_results >= _ATYPICAL * codes.groupby(["loinc", "ucum"]).n_results.transform("max")]
        rows = self._credible(typical.groupby(["loinc", "ucum"], as_index=False)[FIGURES[1:]].median())
        volume = codes.groupby("loinc").n_results.sum()
        used = pd.DataFrame({"loinc": volume.index, "frequency": frequencies(volume.to_numpy()).round(2)})
        return used.merge(rows, how="left").fillna({"ucum": ""})

    def _credible(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Without the rows whose unit contradicts their code, or that lack a unit which the code needs."""
        concept = self.catalogue.find(rows.loinc)
        has_its_unit = (rows.ucum != "") | self.catalogue.dimensionless[concept]
        rows = rows[(concept >= 0) & ~self.contradicted(rows.loinc, rows.ucum) & has_its_unit]
        return rows.assign(**rounded(rows.reindex(columns=FIGURES[1:]), 3))

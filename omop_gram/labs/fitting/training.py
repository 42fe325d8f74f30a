"""Fits what lab mapping ships with, from the public sets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from omop_gram.labs.codes import Site, lots
from omop_gram.labs.fitting.exercises import EXERCISES
from omop_gram.labs.fitting.public_sets import SITES, PublicSets
from omop_gram.labs.ranking import features
from omop_gram.labs.ranking.evidence import Evidence
from omop_gram.labs.ranking.fitted import Fitted
from omop_gram.labs.ranking.knowledge import Knowledge
from omop_gram.labs.ranking.mapped import Mapped
from omop_gram.labs.ranking.network import Lists, Network
from omop_gram.labs.ranking.ranker import training_lists
from omop_gram.labs.values import DECILES

VALUES = ["mean", "sd", *DECILES, "range_low", "range_high"]
_NO_PAIRS = Network.untrained(0, 1, 1)  # For where no pair is scored.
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


class Fitter:
    """Keeps what several fits share. For example, `Fitter(sets).fit(["mimic4", "finngen"]).write(folder)`."""

    def __init__(self, sets: PublicSets) -> None:
        self._sets = sets
        self._site, self._knowledge = cache(self._prepare_site), cache(self._prepare_knowledge)
        self._exercises = [lists for site in EXERCISES for lists in self._ranking_lists(site, (), _NO_PAIRS)]

    def fit(self, sites: Sequence[str] = SITES) -> Fitted:
        """Weights and reference figures that have seen the answers of these sites, and of no other real one."""
        examples = Lists.joined([lists for site in sites for lists in self._pair_lists(site)])
        pairs = Network.untrained(len(features.PAIRS), members=2, units=12)
        pairs = pairs.trained(examples, steps=4000, pull=3e-4, towards_self=False)
        parts: list[Lists] = []
        for site in sites:
            parts += self._ranking_lists(site, tuple(other for other in sites if other != site), pairs)
        ranker = Network.untrained(len(features.RANKER), members=6, units=16)
        examples = Lists.joined(parts + self._exercises)
        ranker = ranker.trained(examples, steps=2400, rate=0.015, pull=1.2e-3, towards_self=False)
        return Fitted(ranker, pairs, self._sets.reference(sites), self._sets.popularity)

    def _prepare_site(self, site: str, hide: tuple[str, ...], synonyms: bool) -> Site:
        return Site(hidden(self._sets.labelled(site), hide), self._sets.names(synonyms).whole_words)

    def _prepare_knowledge(self, sites: tuple[str, ...], synonyms: bool) -> Knowledge:
        return Knowledge(self._sets.names(synonyms), [self._sets.reference(sites)], self._sets.popularity)

    def _pair_lists(self, site: str) -> Iterator[Lists]:
        catalogue = self._sets.catalogue
        for weight, hide, _ in (GUISES[name] for name in ("as it is", "no values", "no units", "no names")):
            prepared = self._site(site, tuple(hide), True)
            lists = Mapped(catalogue, prepared, catalogue.find(prepared.table.loinc), _NO_PAIRS).pair_lists()
            yield replace(lists, weight=lists.weight * weight / np.sqrt(max(len(lists), 1)))

    def _ranking_lists(self, site: str, others: tuple[str, ...], pairs: Network) -> Iterator[Lists]:
        """A site's codes as a stranger's: its own answers are in no reference figure."""
        codes = self._sets.labelled(site)
        trust = np.where(self._sets.contradicted(codes.loinc, codes.unit), 0.3, 1)  # Often a labeller's slip.
        for turn, (guise, (weight, hide, share_mapped)) in enumerate(GUISES.items()):
            if site in EXERCISES and (share_mapped or "name" in hide):
                continue
            synonyms = guise != "no synonyms"
            prepared, knowledge = self._site(site, tuple(hide), synonyms), self._knowledge(others, synonyms)
            answers = knowledge.catalogue.find(prepared.table.loinc)
            given = np.where(lots(prepared.table.code) < share_mapped, answers, -1)
            evidence = Evidence(knowledge, prepared, Mapped(knowledge.catalogue, prepared, given, pairs))
            most = MOST_CODES * (4 if guise == "as it is" else 1)
            rows = np.sort(np.random.default_rng(turn).permutation(np.flatnonzero(answers >= 0))[:most])
            lists = training_lists(evidence, rows, answers[rows])
            # A large site counts for more than a small one, but not in proportion; so does an answer with many codes.
            shares = np.bincount(answers[answers >= 0])[answers[rows]] ** -0.5 * trust[rows]
            weights = shares / shares.sum() * weight * min((answers >= 0).sum(), 1500) ** 0.3
            # Which method an unmapped site's labeller prefers is a habit, and teaches the next site little.
            strictness = 1 if site in EXERCISES else 0.5 if share_mapped else 0
            yield replace(lists, weight=weights, strictness=np.full(len(lists), strictness))


def hidden(codes: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Where names are hidden, codes that spell a name are numbered."""
    if "name" in columns:
        codes = codes.assign(code=pd.factorize(codes.code)[0].astype(str))
    return codes.assign(**{name: "" if name in ("name", "specimen", "unit") else np.nan for name in columns})

"""Ranks each code's shortlist, and says how sure the first answer is."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from omop_gram.labs.codes import Site
from omop_gram.labs.ranking.evidence import Evidence, Shortlists
from omop_gram.labs.ranking.fitted import Fitted
from omop_gram.labs.ranking.knowledge import Knowledge
from omop_gram.labs.ranking.mapped import Mapped
from omop_gram.labs.ranking.network import ABSENT, Lists
from omop_gram.progress import bar, step

BATCH = 1000
KEPT = 12  # Candidates that stay in memory for each code.
FEWEST_TEACHERS = 20
# Measures that the statuses, the audit and the explanations read.
REMEMBERED = (
    *("name", "explained", "unit suits", "unit may suit", "unit contradicts"),
    *("specimen contradicts", "closeness", "same magnitude", "compared", "linked concept", "linked family"),
    *("explained behind", "challenge said behind its analyte", "sum dropped", "needs no unit"),
    *("concept used here", "common family", "qualitative"),
)


class Ranker:
    """Ranks LOINC codes for a site's `codes`, of which those with a `loinc` count as mapped."""

    def __init__(self, knowledge: Knowledge, fitted: Fitted, codes: pd.DataFrame) -> None:
        self.knowledge, self.network = knowledge, fitted.ranker
        self.site = Site(codes, knowledge.names.whole_words)
        concept = knowledge.catalogue.find(self.site.table.loinc)
        self.mapped = mapped = Mapped(knowledge.catalogue, self.site, concept, fitted.pairs)
        self.evidence = Evidence(knowledge, self.site, mapped)
        # The power that evens the odds within a family: 0.6 with no mapped codes, 0.8 with 200, and 1 in the end.
        self._habit = 1 - 0.4 / (1 + len(mapped.rows) / 200)

    def learn(self) -> Ranker:
        """Trains the weights further on the site's mapped codes. They are evidence for their neighbours in any case."""
        mapped = self.mapped
        if len(teachers := mapped.teachers) >= FEWEST_TEACHERS:
            with step("Learning from the mapped codes"):
                pull = 3 / len(teachers)  # The more a site has mapped, the further it may move from what ships.
                if len(pairs := mapped.pair_lists()):
                    mapped.network = mapped.network.trained(pairs, steps=600, pull=pull / 10, towards_self=True)
                lists = training_lists(self.evidence, teachers, mapped.concept[teachers])
                self.network = self.network.trained(lists, steps=120, pull=pull, towards_self=True)
        return self

    def rank(self, rows: np.ndarray, *, own_code: bool = True, keeping: np.ndarray | None = None) -> pd.DataFrame:
        """The best candidates of each row, in order.

        Without `own_code`, no mapping of the row's own code is evidence. `keeping` names a concept for each of the
        site's rows that is listed however unlikely.
        """
        parts = []
        with bar("Ranking LOINC codes", len(rows)) as advance:
            for batch in np.array_split(rows, 1 + len(rows) // BATCH):
                including = None if keeping is None else keeping[batch]
                ranked = self._ranked(self.evidence.gather(batch, own_code=own_code, including=including))
                is_asked_for = keeping is not None and ranked.concept == keeping[ranked.row]
                parts.append(ranked[(ranked["rank"] <= KEPT) | is_asked_for])
                advance(len(batch))
        return pd.concat(parts, ignore_index=True)

    def _ranked(self, lists: Shortlists) -> pd.DataFrame:
        concept = lists.concepts()
        scores = self.network.scores(lists.features())
        scores[:, 1:][concept[:, 1:] < 0] = ABSENT + scores.min(initial=0)
        probability = softmax(scores, axis=1)

        def summed(axis: str, values: np.ndarray) -> np.ndarray:
            ids = np.where(concept < 0, -1, self.evidence.ids[axis][concept])
            return np.einsum("ijk,ik->ij", ids[:, :, None] == ids[:, None, :], values)

        together = {f"{axis}_probability": summed(axis, probability) for axis in ("family", "analyte")}
        # Sites differ on which code of a family they use, so until this one has shown its habit, the odds are evened.
        odds = np.maximum(probability, 1e-30) ** self._habit
        probability = together["family_probability"] * (odds / summed("family", odds))
        at = lists.code, lists.place
        ranked = pd.DataFrame(
            {
                "row": lists.rows[lists.code],
                "concept": lists.concept,
                "probability": probability[at],
                **{name: values[at] for name, values in together.items()},
                **{name: getattr(lists, name).astype(np.int32) for name in ("term", "partner", "sample")},
                **{name: _compact(lists.measures[name]) for name in REMEMBERED},
            }
        )
        return in_order(ranked)


def in_order(ranked: pd.DataFrame) -> pd.DataFrame:
    """Each row's candidates by falling probability, with their `rank`."""
    ranked = ranked.sort_values(["row", "probability", "concept"], ascending=[True, False, True])
    return ranked.assign(rank=ranked.groupby("row").cumcount() + 1)


def _compact(values: np.ndarray) -> np.ndarray:
    return values if values.dtype == bool else values.astype(np.float32)


def training_lists(evidence: Evidence, rows: np.ndarray, answers: np.ndarray) -> Lists:
    """Each row's shortlist, drawn up as if its code were not mapped. Where the answer is not on it, "none" is right."""
    parts, family = [], evidence.ids["family"]
    for batch in np.array_split(np.arange(len(rows)), 1 + len(rows) // BATCH):
        lists = evidence.gather(rows[batch], own_code=False)
        concept, answer = lists.concepts(), answers[batch, None]
        present, right = concept >= 0, concept == answer
        near = present & (family[concept] == family[answer])
        present[:, 0], near[:, 0] = True, ~near.any(axis=1)
        right = np.where(right.any(axis=1, keepdims=True), right, near)
        parts.append(Lists(lists.features(), present, right, near, np.ones(len(batch)), np.full(len(batch), 0.5)))
    return Lists.joined(parts)

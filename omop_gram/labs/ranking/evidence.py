"""Shortlists LOINC codes for local codes, and measures every kind of evidence for each, from 0 to about 1."""

from dataclasses import dataclass

import numpy as np

from omop_gram.labs.arrays import Best, Members, group_max, pair_key, pick, split_key, top
from omop_gram.labs.codes import Site
from omop_gram.labs.ranking.knowledge import Knowledge, UnitFit
from omop_gram.labs.ranking.mapped import Lessons, Mapped
from omop_gram.labs.ranking.specimens import SpecimenFit
from omop_gram.labs.text.names import NameMatches
from omop_gram.labs.units.spelling import CONTRADICTS, MAY_SUIT, SUITS
from omop_gram.labs.values import Likeness, aligned

SHORTLIST = 39
RANKS = 5  # Shown for each code.
ANALYTES = 25
PER_ANALYTE = 10
BY_VALUES = 12
# Measures on which each candidate is also compared with the best on its list.
_RIVALLED = ("name", "official name", "exact official name", "analyte said", "explained", "surprise", "linked analyte")
Measures = dict[str, np.ndarray]


@dataclass(frozen=True)
class Shortlists:
    """Flat arrays, by code. `code` is a position in `rows`, and `place` counts from 1 within a code's list."""

    rows: np.ndarray
    code: np.ndarray
    place: np.ndarray
    concept: np.ndarray
    measures: Measures  # For each candidate.
    context: Measures  # For each code.
    term: np.ndarray  # The name's best match, the closest mapped code and the closest reference sample; or -1.
    partner: np.ndarray
    sample: np.ndarray

    def padded(self, values: np.ndarray, fill: float) -> np.ndarray:
        """code x item, where item 0 is "none of these"."""
        table = np.full((len(self.rows), SHORTLIST + 1, *values.shape[1:]), fill, values.dtype)
        table[self.code, self.place] = values
        return table

    def features(self) -> np.ndarray:
        table = np.zeros((len(self.rows), SHORTLIST + 1, len(self.measures) + len(self.context) + 1), np.float32)
        table[self.code, self.place, : len(self.measures)] = np.array(list(self.measures.values()), np.float32).T
        table[:, :, len(self.measures) : -1] = np.array(list(self.context.values()), np.float32).T[:, None]
        table[:, 0, -1] = 1
        return table


class Evidence:
    def __init__(self, knowledge: Knowledge, site: Site, mapped: Mapped) -> None:
        self.knowledge, self.site, self.mapped = knowledge, site, mapped
        catalogue = knowledge.catalogue
        self.ids = catalogue.ids
        self.units, self.specimens = UnitFit(knowledge, site.units), SpecimenFit(catalogue, site)
        self._samples_of = Members(site.samples.owner)
        table, common = catalogue.table, knowledge.commonness
        self._of_concept = {
            **knowledge.popularity,
            **{f"{name} at all": values > 0 for name, values in knowledge.popularity.items()},
            **{f"common {axis}": knowledge.best_of(axis, common) for axis in ("family", "measurand", "analyte")},
            "commonest of its family": (common > 0) & (common == knowledge.best_of("family", common)),
            "known family": knowledge.best_of("family", common) > 0,
            "known analyte": knowledge.best_of("analyte", common) > 0,
            "breadth": np.log(np.bincount(self.ids["analyte"]))[self.ids["analyte"]] / 5,
            "has method": (table.method != "").to_numpy(),
            "automated": table.method.str.contains("Automated").to_numpy(),
            "has challenge": (table.challenge != "").to_numpy(),
            "panel": table.concept_name.str.contains(" panel").to_numpy(),
            "qualitative": table.qualitative.to_numpy(),
        }
        self._is_sum, self._is_ratio = (table.analyte.str.contains(sign, regex=False).to_numpy(bool) for sign in "+/")
        plain = 0.3 * ~self._of_concept["has method"] + 0.8 * ~self._of_concept["has challenge"]
        self._prior = (
            2 * common + 0.6 * (common > 0) + plain - self._of_concept["panel"] - 0.4 * self._of_concept["qualitative"]
        )
        kinds = np.array([unit.kind for unit in site.units], object)[site.unit_id]
        self._has_unit = kinds != ""
        # A missing unit says more at a site that gives most, and is likelier molar at one that prefers moles.
        self._unit_withheld = ~self._has_unit * self._has_unit.sum() / max(len(site), 1)
        moles, grams = ((kinds == kind).sum() for kind in ("substance/volume", "mass/volume"))
        molar = (table.property == "molar concentration") * 1.0 - (table.property == "mass concentration")
        self._habitual = molar.to_numpy() * (2 * moles - grams) / (2 * moles + grams + 10)
        self._commonest = np.argsort(-common, kind="stable")[:RANKS]

    def gather(self, rows: np.ndarray, *, own_code: bool = True, including: np.ndarray | None = None) -> Shortlists:
        """`including` is a concept for each row that must be on its list."""
        site = self.site
        names = NameMatches(self.knowledge.names, [site.readings[row] for row in rows])
        lessons = self.mapped.lessons(rows, own_code=own_code)
        code, concept = self._shortlist(rows, names, lessons, including)
        row = rows[code]
        named, term = names.measures(code, concept)
        valued, sample = self._values(row, concept)
        taught, partner = lessons.measures(code, concept)
        common = self._of_concept["common family"][concept]
        measures = {
            **named,
            **self._units(row, concept),
            **self.specimens.measures(row, concept),
            **valued,
            **taught,
            **{name: values[concept] for name, values in self._of_concept.items()},
            **self._signs(row, concept),
            "both common": common * site.frequency[row],
            "rarer than here": (site.frequency[row] - common).clip(0),
        }
        fits = ~measures["unit contradicts"] & ~measures["specimen contradicts"]
        for name in _RIVALLED:
            best = group_max(code, measures[name] * 1.0 * fits, len(rows))
            measures[f"{name} behind"] = np.sqrt((best[code] - measures[name]).clip(0))
        # Among the codes of one analyte, what the name spells out decides; within a family, what is usual.
        for axis, name in (
            ("analyte", "explained"),
            ("analyte", "challenge said"),
            ("analyte", "both timed"),
            ("family", "method said"),
            ("family", "listed"),
            ("family", "network"),
        ):
            _, peers = np.unique(pair_key(code, self.ids[axis][concept]), return_inverse=True)
            behind = group_max(peers, measures[name] * 1.0 * fits, len(peers))[peers] - measures[name]
            measures[f"{name} behind its {axis}"] = (3 * behind).clip(0, 1)
        context = {
            "best name": group_max(code, measures["name"], len(rows)),
            "best link": group_max(code, measures["linked analyte"], len(rows)),
            "unnamed": np.array([not site.readings[row].wordings for row in rows]),
            "has unit": self._has_unit[rows],
            "has specimen": site.specimen[rows] != "",
            "has values": site.numeric[rows],
            "frequency": site.frequency[rows],
            "counted": site.volume[rows] > 0,
        }
        place = 1 + np.arange(len(code)) - np.searchsorted(code, code)
        return Shortlists(rows, code, place, concept, measures, context, term, partner, sample)

    def _shortlist(
        self, rows: np.ndarray, names: NameMatches, lessons: Lessons, including: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A rough sum picks the candidates: first the likely analytes, then their codes that fit best."""
        ids, knowledge = self.ids, self.knowledge
        valued, seen, closeness = self._by_values(rows)
        leads = [
            (names.code, names.analyte, 7 * names.score),
            (valued, ids["analyte"][seen], 2.5 * closeness),
            (lessons.code, ids["analyte"][lessons.concept], 3 * lessons.probability**0.3 + 3 * lessons.probability),
        ]
        code, analyte = split_key(np.unique(np.concatenate([pair_key(*lead[:2]) for lead in leads])))
        strength = np.sum([Best(*lead).score(code, analyte) for lead in leads], axis=0)
        kept = top(code, strength + 2.5 * knowledge.names.commonness[analyte], ANALYTES)
        lead, concept = knowledge.of_analyte.of(analyte[kept])
        code, strength = code[kept][lead], strength[kept][lead]
        row = rows[code]
        unit = np.array([0, 1.2, 1.5, -1])[self.units.suitability(self.site.unit_id[row], concept)]
        score = (
            strength
            + unit
            + self.specimens.rough(row, concept)
            + self._prior[concept]
            + (self.mapped.uses[concept] > 0) * 0.3
        )
        score += 1.3 * self.site.textual[row] * self._of_concept["qualitative"][concept]
        good = score > group_max(lead, score, len(kept))[lead] - 3.5
        good |= np.bincount(code, good)[code] < RANKS
        code, concept, lead, score = code[good], concept[good], lead[good], score[good]
        score += (
            names.details(code, concept)
            + 2 * Best(lessons.code, lessons.concept, lessons.probability).score(code, concept) ** 0.3
        )
        best = top(lead, score, PER_ANALYTE)
        code, concept, score = code[best], concept[best], score[best]
        # A list that is too short is filled with the commonest tests.
        short = np.flatnonzero(np.isin(np.bincount(code), range(1, RANKS)))
        code, concept = (
            np.r_[code, short.repeat(len(self._commonest))],
            np.r_[concept, np.tile(self._commonest, len(short))],
        )
        score = np.r_[score, np.full(len(code) - len(score), -100)]
        if including is not None:
            code, concept = np.r_[code, np.arange(len(rows))], np.r_[concept, including]
            score = np.r_[score, np.full(len(rows), 100)]
        best = Best(code, concept, score).positions
        best = best[top(code[best], score[best], SHORTLIST)]
        return code[best], concept[best]

    def _by_values(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        reference = self.knowledge.reference
        code, sample = self._samples_of.of(rows)
        at, neighbour = reference.nearest.to(self.site.samples[sample], BY_VALUES)
        ours, theirs = self.site.samples[sample[at]], reference.samples[neighbour]
        converted, comparable = aligned(ours, theirs)
        closeness = Likeness.of(ours.deciles, converted).closeness
        return code[at][comparable], theirs.owner[comparable], closeness[comparable]

    def _signs(self, row: np.ndarray, concept: np.ndarray) -> Measures:
        """Words alone do not tell a drug from the sum of it and its metabolite, or a test from a ratio."""
        ours, theirs = (
            (self.site.is_sum[row], self.site.is_ratio[row]),
            (self._is_sum[concept], self._is_ratio[concept]),
        )
        return {
            "both sums": ours[0] & theirs[0],
            "sum dropped": ours[0] & ~theirs[0],
            "sum added": ~ours[0] & theirs[0],
            "both ratios": ours[1] & theirs[1],
        }

    def _units(self, row: np.ndarray, concept: np.ndarray) -> Measures:
        unit = self.site.unit_id[row]
        fit = self.units.suitability(unit, concept)
        dimension, exact = self.units.usual(unit, concept)
        has_unit = self._has_unit[row]
        qualitative, kind = self._of_concept["qualitative"][concept], self.knowledge.catalogue.dimensionless[concept]
        textual = self.site.textual[row]
        return {
            "unit suits": (fit == SUITS) | (textual & qualitative),
            "unit may suit": fit == MAY_SUIT,
            "unit contradicts": np.where(textual, ~qualitative & ~has_unit, (fit == CONTRADICTS) & ~dimension),
            "usual dimension": dimension,
            "usual unit": exact,
            "unusual unit": has_unit & ~exact & self.units.has_usual[concept],
            "needs no unit": ~has_unit & kind,
            "finding without a unit": self._unit_withheld[row] * qualitative * ~self.site.numeric[row],
            "unit withheld": self._unit_withheld[row] * ~kind,
            "habitual property": ~has_unit * self._habitual[concept],
            "numbers for a finding": qualitative & self.site.numeric[row],
        }

    def _values(self, row: np.ndarray, concept: np.ndarray) -> tuple[Measures, np.ndarray]:
        """Against the closest reference of the same analyte in the same kind of specimen."""
        reference, ids = self.knowledge.reference, self.ids
        # Candidates that differ only in method share the work.
        _, first, back = np.unique(pair_key(row, ids["family"][concept]), return_index=True, return_inverse=True)
        row, concept = row[first], concept[first]
        candidate, sample = self._samples_of.of(row)
        slot, other = reference.of_measurand.of(ids["measurand"][concept[candidate]])
        candidate, ours, theirs = candidate[slot], self.site.samples[sample[slot]], reference.samples[other]
        converted, comparable = aligned(ours, theirs)
        same_property = ids["property"][theirs.owner] == ids["property"][concept[candidate]]
        has_units = (ours.dimension != "") & (theirs.dimension != "")
        direct = np.flatnonzero(comparable & (has_units | (same_property & ~reference.is_converted[other])))
        # Numbers without a unit may also be in the unit that is usual for the candidate.
        dimension, scale = (part[concept[candidate]] for part in self.knowledge.usual_unit)
        assumed = np.flatnonzero((ours.dimension == "") & (dimension != "") & (dimension == theirs.dimension))
        kept = np.r_[direct, assumed]
        candidate, other, is_range = candidate[kept], other[kept], ours.is_range[kept]
        like = Likeness.of(ours.deciles[kept], np.r_[converted[direct], theirs[assumed].scaled / scale[assumed, None]])
        closeness = like.closeness
        best = top(2 * candidate + is_range, closeness, 1)  # Once for the results and once for the normal range.
        views = np.bincount(candidate[best], minlength=len(row))
        measures = {"closeness": closeness, "surprise": like.surprise, "same magnitude": np.exp(-like.distance / 2)}
        means = {
            name: np.bincount(candidate[best], values[best], len(row)) / views.clip(1)
            for name, values in measures.items()
        }
        shown = Best(candidate[best], 0 * best, closeness[best] - is_range[best]).position(np.arange(len(row)), 0 * row)
        means["compared"] = views > 0
        return {name: values[back] for name, values in means.items()}, pick(other[best], shown, -1)[back]

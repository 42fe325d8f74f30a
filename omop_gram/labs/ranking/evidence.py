"""Shortlists LOINC codes for local codes, and measures every kind of evidence for each, from 0 to about 1."""

from dataclasses import dataclass

import numpy as np

from omop_gram.labs.catalogue import CONTRADICTS, MAY_SUIT, SUITS
from omop_gram.labs.codes import Site
from omop_gram.labs.ranking import features
from omop_gram.labs.ranking.knowledge import Knowledge, UnitFit
from omop_gram.labs.ranking.mapped import Lessons, Mapped
from omop_gram.labs.ranking.specimens import SpecimenFit
from omop_gram.labs.text.names import NameMatches
from omop_gram.labs.values import Likeness, aligned
from omop_gram.ragged import Best, group_max, pair_key, pick, split_key, top

SHORTLIST = 39  # With "none of these", a list has 40 items.
RANKS = 5  # Shown for each code.
ANALYTES, PER_ANALYTE = 25, 10  # The most analytes that a list draws on, and the most concepts of one.
BY_VALUES = 12  # Reference samples that are looked up for each of a code's own.

# The points of the rough sum that draws up a shortlist. They are set by hand, not fitted: they only have to get the
# answer onto the list, which the network then ranks. specimens.py has the points for specimens.
_NAME = 7  # A name is the best lead by far: a good match outweighs any other.
_LINK = 3  # For a mapped code that is likely the same test, and as much again for one that may be.
_LINKED_CONCEPT = 2  # For that code's own concept, among those of its analyte.
_VALUES = 2.5  # Many tests have like values, so they lead only where names fail.
_COMMON_ANALYTE, _COMMON_CONCEPT, _USED_ANYWHERE, _USED_HERE = 2.5, 2, 0.6, 0.3  # Most of LOINC is never ordered.
_NO_CHALLENGE, _NO_METHOD = 0.8, 0.3  # What a name leaves unsaid is most often absent.
_DETAIL_SAID = 1.5  # For each of the method, challenge and system that it does spell out.
_PANEL = -1  # A panel is ordered, and has no result of its own.
_QUALITATIVE, _QUALITATIVE_FOR_TEXT = -0.4, 1.3  # Results are numbers, unless this code's are seen to be text.
_UNIT = {SUITS: 1.5, MAY_SUIT: 1.2, CONTRADICTS: -1}  # A contradiction does not exclude: units are often wrong.
_HOPELESS = 3.5  # A concept this far behind the best of its analyte is dropped before the costlier evidence.
_FAINT = 0.3  # This power lifts a small probability: 0.01 becomes 0.25.

# Measures on which each candidate is also compared with the best on its list.
_RIVALLED = ("name", "official name", "exact official name", "analyte said", "explained", "surprise", "linked analyte")
# The same among its peers. Within an analyte, what the name spells out decides; within a family, what is usual.
_RIVALLED_WITHIN = {
    "analyte": ("explained", "challenge said", "both timed"),
    "family": ("method said", "listed", "network"),
}
_FULLY_BEHIND = 1 / 3  # Peers differ little, so a gap of this size already counts as 1.
_NONE = "none of these"
type Measures = dict[str, np.ndarray]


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

    def concepts(self) -> np.ndarray:
        """code x item. It is -1 for item 0, which is "none of these", and past the end of a list."""
        table = np.full((len(self.rows), SHORTLIST + 1), -1)
        table[self.code, self.place] = self.concept
        return table

    def features(self) -> np.ndarray:
        """code x item x feature. Every item of a list gets its code's context."""
        column = {name: number for number, name in enumerate(features.RANKER)}
        table = np.zeros((len(self.rows), SHORTLIST + 1, len(column)), np.float32)
        absent = np.zeros(len(self.code))
        measured = [self.measures[name] if name not in (*self.context, _NONE) else absent for name in column]
        table[self.code, self.place] = np.array(measured, np.float32).T
        for name, values in self.context.items():
            table[:, :, column[name]] = values[:, None]
        table[:, 0, column[_NONE]] = 1
        return table


class Evidence:
    """What a site's names, units, specimens, values and mapped codes say about each concept."""

    def __init__(self, knowledge: Knowledge, site: Site, mapped: Mapped) -> None:
        self.knowledge, self.site, self.mapped = knowledge, site, mapped
        catalogue = knowledge.catalogue
        self.ids = catalogue.ids
        self.units, self.specimens = UnitFit(knowledge, site.distinct_units), SpecimenFit(catalogue, site)
        table, common = catalogue.table, knowledge.commonness
        self._of_concept = {
            **knowledge.popularity,
            **{f"{name} at all": values > 0 for name, values in knowledge.popularity.items()},
            **{f"common {axis}": knowledge.best_of(axis, common) for axis in ("family", "measurand", "analyte")},
            "commonest of its family": (common > 0) & (common == knowledge.best_of("family", common)),
            "known family": knowledge.best_of("family", common) > 0,
            "known analyte": knowledge.best_of("analyte", common) > 0,
            "breadth": np.log(np.bincount(self.ids["analyte"]))[self.ids["analyte"]] / 5,  # 1 at 150 concepts
            "has method": (table.method != "").to_numpy(),
            "automated": table.method.str.contains("Automated").to_numpy(),
            "has challenge": (table.challenge != "").to_numpy(),
            "panel": table.concept_name.str.contains(" panel").to_numpy(),
            "qualitative": table.qualitative.to_numpy(),
        }
        self._is_sum, self._is_ratio = (table.analyte.str.contains(sign, regex=False).to_numpy(bool) for sign in "+/")
        self._prior = (
            _COMMON_CONCEPT * common
            + _USED_ANYWHERE * (common > 0)
            + (_NO_METHOD * ~self._of_concept["has method"] + _NO_CHALLENGE * ~self._of_concept["has challenge"])
            + _PANEL * self._of_concept["panel"]
            + _QUALITATIVE * self._of_concept["qualitative"]
        )
        self._has_unit = site.kind != ""
        # A missing unit says more at a site that gives most, and is likelier molar at one that prefers moles.
        self._unit_withheld = ~self._has_unit * self._has_unit.sum() / max(len(site), 1)
        moles, grams = ((site.kind == kind).sum() for kind in ("substance/volume", "mass/volume"))
        molar = (table.property == "molar concentration") * 1.0 - (table.property == "mass concentration")
        # From -1 to 1. Moles count twice, as molar sites still weigh their proteins; the 10 damps a small site.
        self._habitual = molar.to_numpy() * (2 * moles - grams) / (2 * moles + grams + 10)
        self._commonest = np.argsort(-common, kind="stable")[:RANKS]

    def gather(self, rows: np.ndarray, *, own_code: bool = True, including: np.ndarray | None = None) -> Shortlists:
        """The shortlists of these rows of the site. `including` is a concept for each that must be on its list.

        Without `own_code`, no mapping of a row's own code is evidence.
        """
        site = self.site
        names = NameMatches(self.knowledge.names, [site.readings[row] for row in rows])
        lessons = Lessons(self.mapped, rows, own_code=own_code)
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
        measures |= self._behind_rivals(code, concept, measures)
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

    def _behind_rivals(self, code: np.ndarray, concept: np.ndarray, measures: Measures) -> Measures:
        """How far each candidate trails the best on its list that neither unit nor specimen contradicts."""
        fits = ~measures["unit contradicts"] & ~measures["specimen contradicts"]

        def gap(name: str, group: np.ndarray) -> np.ndarray:
            best = group_max(group, measures[name] * 1.0 * fits, group.max(initial=0) + 1)
            return (best[group] - measures[name]).clip(0)

        behind = {f"{name} behind": np.sqrt(gap(name, code)) for name in _RIVALLED}
        for axis, names in _RIVALLED_WITHIN.items():
            _, peers = np.unique(pair_key(code, self.ids[axis][concept]), return_inverse=True)
            behind |= {f"{name} behind its {axis}": (gap(name, peers) / _FULLY_BEHIND).clip(max=1) for name in names}
        return behind

    def _shortlist(
        self, rows: np.ndarray, names: NameMatches, lessons: Lessons, including: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A rough sum picks the candidates: first the likely analytes, then their codes that fit best."""
        ids, knowledge = self.ids, self.knowledge
        valued, seen, closeness = self._by_values(rows)
        linked = _LINK * lessons.probability**_FAINT + _LINK * lessons.probability
        leads = [
            (names.code, names.analyte, _NAME * names.score),
            (valued, ids["analyte"][seen], _VALUES * closeness),
            (lessons.code, ids["analyte"][lessons.concept], linked),
        ]
        code, analyte = split_key(np.unique(np.concatenate([pair_key(*lead[:2]) for lead in leads])))
        strength = np.sum([Best(*lead).score(code, analyte) for lead in leads], axis=0)
        kept = top(code, strength + _COMMON_ANALYTE * knowledge.names.commonness[analyte], ANALYTES)
        lead, concept = knowledge.of_analyte.of(analyte[kept])
        code, row = code[kept][lead], rows[code[kept][lead]]
        fit = self.units.suitability(self.site.unit_id[row], concept)
        score = strength[kept][lead] + np.select([fit == each for each in _UNIT], list(_UNIT.values()))
        score = score + self.specimens.rough(row, concept) + self._prior[concept]
        score += _USED_HERE * (self.mapped.uses[concept] > 0)
        score += _QUALITATIVE_FOR_TEXT * self.site.textual[row] * self._of_concept["qualitative"][concept]
        good = score > group_max(lead, score, len(kept))[lead] - _HOPELESS
        good |= np.bincount(code, good)[code] < RANKS
        code, concept, lead, score = code[good], concept[good], lead[good], score[good]
        link = Best(lessons.code, lessons.concept, lessons.probability).score(code, concept)
        said = np.sum([_DETAIL_SAID * detail for detail in names.details(code, concept).values()], axis=0, dtype=float)
        score += said + _LINKED_CONCEPT * link**_FAINT
        best = top(lead, score, PER_ANALYTE)
        parts = [(code[best], concept[best], score[best])]
        # A list that is too short is filled with the commonest tests.
        short = np.flatnonzero(np.isin(np.bincount(code[best]), range(1, RANKS)))
        fillers = np.tile(self._commonest, len(short))
        parts.append((short.repeat(len(self._commonest)), fillers, np.full(len(fillers), -np.inf)))
        if including is not None:
            parts.append((np.arange(len(rows)), including, np.full(len(rows), np.inf)))
        code, concept, score = map(np.concatenate, zip(*parts, strict=True))
        best = Best(code, concept, score).positions
        best = best[top(code[best], score[best], SHORTLIST)]
        return code[best], concept[best]

    def _by_values(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Positions in `rows`, the concepts whose reference values lie near theirs, and how near."""
        reference = self.knowledge.reference
        code, sample = self.site.samples_of.of(rows)
        at, neighbour = reference.nearest.to(self.site.samples[sample], BY_VALUES)
        ours, theirs = self.site.samples[sample[at]], reference.samples[neighbour]
        converted, comparable = aligned(ours, theirs)
        closeness = Likeness.of(ours.deciles, converted).closeness
        return code[at][comparable], theirs.owner[comparable], closeness[comparable]

    def _signs(self, row: np.ndarray, concept: np.ndarray) -> Measures:
        """Words alone do not tell a drug from the sum of it and its metabolite, or a test from a ratio."""
        ours, theirs = self.site.is_sum[row], self._is_sum[concept]
        sums = {"both sums": ours & theirs, "sum dropped": ours & ~theirs, "sum added": ~ours & theirs}
        return sums | {"both ratios": self.site.is_ratio[row] & self._is_ratio[concept]}

    def _units(self, row: np.ndarray, concept: np.ndarray) -> Measures:
        unit = self.site.unit_id[row]
        fit = self.units.suitability(unit, concept)
        dimension, exact = (
            self.units.usual_dimension.include(unit, concept),
            self.units.usual_unit.include(unit, concept),
        )
        has_unit, textual = self._has_unit[row], self.site.textual[row]
        qualitative = self._of_concept["qualitative"][concept]
        unitless = self.knowledge.catalogue.dimensionless[concept]
        return {
            "unit suits": (fit == SUITS) | (textual & qualitative),
            "unit may suit": fit == MAY_SUIT,
            "unit contradicts": np.where(textual, ~qualitative & ~has_unit, (fit == CONTRADICTS) & ~dimension),
            "usual dimension": dimension,
            "usual unit": exact,
            "unusual unit": has_unit & ~exact & self.units.usual_unit.is_known[concept],
            "needs no unit": ~has_unit & unitless,
            "finding without a unit": self._unit_withheld[row] * qualitative * ~self.site.numeric[row],
            "unit withheld": self._unit_withheld[row] * ~unitless,
            "habitual property": ~has_unit * self._habitual[concept],
            "numbers for a finding": qualitative & self.site.numeric[row],
        }

    def _values(self, row: np.ndarray, concept: np.ndarray) -> tuple[Measures, np.ndarray]:
        """Against the closest reference of the same analyte in the same kind of specimen."""
        reference, ids = self.knowledge.reference, self.ids
        # Candidates that differ only in method share the work.
        _, first, back = np.unique(pair_key(row, ids["family"][concept]), return_index=True, return_inverse=True)
        row, concept = row[first], concept[first]
        candidate, sample = self.site.samples_of.of(row)
        slot, other = reference.of_measurand.of(ids["measurand"][concept[candidate]])
        candidate, ours, theirs = candidate[slot], self.site.samples[sample[slot]], reference.samples[other]
        converted, comparable = aligned(ours, theirs)
        same_property = ids["property"][theirs.owner] == ids["property"][concept[candidate]]
        has_units = (ours.dimension != "") & (theirs.dimension != "")
        direct = np.flatnonzero(comparable & (has_units | (same_property & ~reference.is_converted[other])))
        # Numbers without a unit may also be in the unit that is usual for the candidate.
        usual = concept[candidate]
        dimension, scale = self.knowledge.usual_dimension[usual], self.knowledge.usual_scale[usual]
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
        # The sample that an explanation quotes: that for the results, if there is one.
        shown = Best(candidate[best], 0 * best, closeness[best] - is_range[best]).position(np.arange(len(row)), 0 * row)
        means["compared"] = views > 0
        return {name: values[back] for name, values in means.items()}, pick(other[best], shown, -1)[back]

"""The standard concepts that codes are mapped to: whether they may be, and what became of those that may no longer."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from omop_gram.labs.review.contradictions import Measured, measured_by
from omop_gram.labs.review.decisions import Decision, Key, Standing, Target
from omop_gram.labs.review.verdicts import RowError
from omop_gram.warehouse import tables
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.results.declaration import tuples
from omop_gram.warehouse.writeback.changes import find

# Only 'Maps to' says that two concepts mean the same. The others are for a person to judge.
SUCCESSIONS = ["Maps to", "Concept replaced by", "Concept same_as to", "Concept poss_eq to"]


class Concept(NamedTuple):
    concept_id: int
    concept_name: str
    domain_id: str
    vocabulary_id: str
    concept_code: str
    standard_concept: str | None
    invalid_reason: str | None

    @property
    def target(self) -> Target:
        return Target(self.concept_id, self.concept_code if self.vocabulary_id == "LOINC" else "")

    @property
    def fault(self) -> str | None:
        if (self.invalid_reason or "").strip():
            return "is no longer valid"
        if self.standard_concept != "S":
            return "is not a standard concept"
        return None if self.domain_id == "Measurement" else f"is in the domain {self.domain_id}, not Measurement"


_CONCEPT = tables.schema("concept", list(Concept._fields))
_RELATED = pa.schema([("old_id", pa.int64()), ("relationship_id", pa.string()), *_CONCEPT])


class TargetConcepts:
    """The part of the warehouse's vocabulary that some targets lie in. i2b2 may have none: see `is_loaded`."""

    def __init__(self, warehouse: Warehouse, targets: Collection[Target]) -> None:
        self._warehouse = warehouse

        def look_up(ids: Collection[int] = (), codes: Collection[str] = ()) -> dict[int, Concept]:
            if not ids and not codes:
                return {}
            found = warehouse.query("omop/writeback/targets", _CONCEPT, ids=sorted(ids), codes=sorted(codes))
            return {concept.concept_id: concept for concept in map(Concept._make, tuples(found))}

        self.by_id = look_up(ids={target.concept_id for target in targets} - {0})
        unresolved = set(targets) - {concept.target for concept in self.by_id.values()}
        self.by_id |= look_up(codes={target.loinc for target in unresolved} - {""})
        faulty = sorted(concept.concept_id for concept in self.by_id.values() if concept.fault)
        self._successors: dict[int, list[tuple[str, Concept]]] = defaultdict(list)
        for old_id, relationship, concept in self._related(faulty, SUCCESSIONS):
            self._successors[old_id].append((relationship, concept))
            self.by_id[concept.concept_id] = concept
        usable_last = sorted(self.by_id.values(), key=lambda concept: (not concept.fault, concept.concept_id))
        self._by_loinc = {concept.target.loinc: concept for concept in usable_last if concept.target.loinc}
        self.is_loaded = bool(self.by_id) or warehouse.count("omop/writeback/has_loinc") > 0
        versions = find(warehouse, "vocabulary", "common/writeback/rows_where", where={"vocabulary_id": "None"})
        self.version = next((row["vocabulary_version"] or "" for row in versions), "")

    def find(self, target: Target) -> Concept | None:
        """Refuses a concept id and a LOINC code that name different things."""
        concept = self.by_id.get(target.concept_id) if target.concept_id else self._by_loinc.get(target.loinc)
        if concept and target.loinc not in ("", concept.target.loinc):
            raise RowError(
                f"conceptId {concept.concept_id} is {concept.vocabulary_id} {concept.concept_code} "
                f"({concept.concept_name}), but the row also says {target}. Clear the one that is wrong."
            )
        return concept

    def check(self, target: Target, concept: Concept | None) -> Concept:
        if concept is None:
            missing = f"concept {target.concept_id}" if target.concept_id else target
            raise RowError(f"{missing} is not in the warehouse's vocabulary.")
        if concept.fault:
            instead = " or ".join(f"{it.concept_id} ({it.concept_name})" for it in self.suggestions(concept.target))
            hint = f" The vocabulary points to {instead}." if instead else ""
            raise RowError(f"concept {concept.concept_id} ({concept.concept_name}) {concept.fault}.{hint}")
        return concept

    def revised(self, decision: Decision, standing: Standing) -> Decision | None:
        """What has to be said anew of an approval, if its target was replaced, withdrawn or brought back."""
        target = decision.target
        concept = self._present(target)
        same = self._successors_of(concept, "Maps to") if concept and concept.fault else []
        if len(same) == 1 and not same[0].fault and not standing.rejects(decision.key, same[0].target):
            concept = same[0]
        if concept and not concept.fault:
            if (decision.verdict, target) == ("approved", concept.target):
                return None
            evidence = "The target is valid again." if target == concept.target else f"Took the place of {target}."
            return decision._replace(
                verdict="approved", target=concept.target, target_name=concept.concept_name, evidence=evidence
            )
        fault = concept.fault if concept else "is no longer in the vocabulary"
        held = decision._replace(verdict="review", evidence=f"{target} {fault}.")
        return None if decision.verdict == "review" else held

    def suggestions(self, target: Target) -> list[Concept]:
        concept = self._present(target)
        return [it for it in self._successors_of(concept) if not it.fault] if concept else []

    def candidates(self, standing: Standing) -> pd.DataFrame:
        """What might take the place of each approval that is on hold, in the form of proposals."""
        rows = [
            (*held.key, rank, *concept.target, concept.concept_name, 0.0, "review", held.evidence)
            for held in standing.on_hold
            for rank, concept in enumerate(self.suggestions(held.target), 1)
            if not standing.rejects(held.key, concept.target)
        ]
        names = [*Key._fields, "rank", *Target._fields, "concept_name", "probability", "status", "evidence"]
        return pd.DataFrame(rows, columns=names)

    def measured(self, approvals: Collection[Decision]) -> dict[str, Measured]:
        """What each target measures, by LOINC code."""
        named = {it.target: it.target_name for it in approvals if it.target.loinc}
        related = self._related(sorted({target.concept_id for target in named} - {0}), ["Has property"])
        properties = {concept_id: part.concept_name for concept_id, _, part in related}
        rows = [(target.loinc, name, properties.get(target.concept_id, "")) for target, name in named.items()]
        return measured_by(pd.DataFrame(rows, columns=["loinc", "concept_name", "property"])) if rows else {}

    def _related(self, ids: list[int], relationships: list[str]) -> list[tuple[int, str, Concept]]:
        if not ids:
            return []
        found = self._warehouse.query("omop/writeback/successors", _RELATED, ids=ids, relationships=relationships)
        return [(old_id, relationship, Concept._make(fields)) for old_id, relationship, *fields in tuples(found)]

    def _present(self, target: Target) -> Concept | None:
        """The LOINC code outranks the id, which another release of the vocabulary may give to something else."""
        concept = self.by_id.get(target.concept_id)
        return concept if concept and concept.target == target else self._by_loinc.get(target.loinc)

    def _successors_of(self, concept: Concept, *relationships: str) -> list[Concept]:
        wanted = relationships or SUCCESSIONS
        return sorted({it for relationship, it in self._successors[concept.concept_id] if relationship in wanted})

"""The rows that the ledger asks of i2b2: each local code as a child of its LOINC term, wherever that term stands.

A query by value compares all numbers below a term, so a code in another unit than the term's gets a term of its own.
"""

import logging
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, time
from itertools import batched

from omop_gram.errors import InputError
from omop_gram.labs.review.decisions import Decision, Key, Standing
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.layouts.i2b2.value_metadata import NULL, are_on_its_scale, units_of, value_metadata
from omop_gram.warehouse.schemas import columns
from omop_gram.warehouse.terminology import LOINC_TERM, VALUES_A_QUERY
from omop_gram.warehouse.writeback.changes import OUR_NAME, Change, Found, Row, difference, find
from omop_gram.warehouse.writeback.ledger import Ledger

log = logging.getLogger(__name__)

DIMENSION = "concept_dimension"
PATH_LENGTH, NAME_LENGTH, CODE_LENGTH = 700, 2000, 50
UNDER_A_LEAF = f"{OUR_NAME}/leaf"  # Marks a child for whose sake a leaf became a folder, so that it can change back.
MARKS: list[str] = [OUR_NAME, UNDER_A_LEAF]

_BY_PATH = {"c_tablename": DIMENSION, "c_columnname": "concept_path", "c_operator": "LIKE"}


def changes(warehouse: Warehouse, ledger: Ledger, in_use: Collection[Key]) -> list[Change]:
    warehouse.require(DIMENSION, "concept_path", "concept_cd", "sourcesystem_cd")
    placed = _placeable(ledger, in_use)
    loincs = sorted({decision.target.loinc for decision in ledger.approvals})

    def our_rows_and_terms(table: str, code_column: str) -> list[Row]:
        return find(warehouse, table, "i2b2/writeback/terms", code_column=code_column, loincs=loincs, marks=MARKS)

    dimension = our_rows_and_terms(DIMENSION, "concept_cd")
    ontologies = {table: our_rows_and_terms(table, "c_basecode") for table in _writable_tables(warehouse)}
    terms = {table: _terms_by_path(rows, placed) for table, rows in ontologies.items()}
    paths: dict[str, set[str]] = defaultdict(set)
    for row in dimension:
        if row["sourcesystem_cd"] not in MARKS and row["concept_path"]:
            paths[_loinc(row["concept_cd"])].add(row["concept_path"])
    for row in (row for rows in terms.values() for row in rows):
        paths[_loinc(row["c_basecode"])].add(row["c_dimcode"])

    scales = _Scales(warehouse, terms, {path for loinc in placed for path in paths.get(loinc, ())})
    missing = {loinc: decisions[0] for loinc, decisions in placed.items() if loinc not in paths}
    misfits = [
        (decision, against[0])
        for loinc, decisions in placed.items()
        for decision in decisions
        if (against := [term for path in sorted(paths[loinc]) for term in scales.against(decision, path)])
    ]

    wanted: dict[str, list[Row]] = defaultdict(list)
    if missing or misfits:
        roots = find(warehouse, "table_access", "common/writeback/rows_where", where={})
        table, folder = _our_folder(roots, list(missing.values()), misfits)
        wanted[table].append(folder)
        for loinc, decision in missing.items():
            term = _term(folder, loinc, f"LOINC:{loinc}", decision.target_name or f"LOINC {loinc}", decision)
            wanted[table].append(term)
            terms.setdefault(table, []).append(term)
            paths[loinc].add(term["c_dimcode"])
            wanted[DIMENSION].append(_dimension_row(term["c_dimcode"], term["c_basecode"], term["c_name"], decision))
        for decision, sites_term in misfits:
            term = _term_in_its_unit(folder, decision, sites_term)
            child = _child(term, decision, under_a_leaf=False)
            wanted[table] += [term, child]
            wanted[DIMENSION].append(_dimension_row(child["c_dimcode"], decision.key.code, decision.name, decision))
    wanted[DIMENSION] += [
        _dimension_row(_below(path, it.key.code), it.key.code, it.name, it)
        for loinc, decisions in placed.items()
        for path in sorted(paths[loinc])
        for it in decisions
        if not scales.against(it, path)
    ]
    codes = {decision.key.code for decision in ledger.approvals}
    found = [_difference(warehouse, DIMENSION, dimension, wanted[DIMENSION], codes)]
    for table, rows in ontologies.items():
        were_leaves = {_parent(row["c_fullname"]) for row in rows if row["sourcesystem_cd"] == UNDER_A_LEAF}
        children = [
            _child(term, it, _kind(term) == "L" or _closed(term["c_fullname"]) in were_leaves)
            for term in terms[table]
            for it in placed.get(_loinc(term["c_basecode"]), ())
            if not scales.against(it, term["c_dimcode"])
        ]
        of_children = _difference(warehouse, table, rows, wanted[table] + children, codes)
        opened, closed = _leaves_and_folders(warehouse, table, terms[table], children, of_children.removed)
        # A folder closes while its marked child is still there, and opens once it is.
        found += [closed, of_children, opened]
    return found


class _Scales:
    """The site's terms that name a unit, at or above some paths."""

    def __init__(self, warehouse: Warehouse, terms: dict[str, list[Row]], paths: Collection[str]) -> None:
        folders = sorted({folder for path in paths for folder in _at_and_above(path)})
        above = [
            row
            for table in terms
            for batch in batched(folders, VALUES_A_QUERY, strict=False)
            for row in find(warehouse, table, "common/writeback/rows_where", where={"c_dimcode": list(batch)})
            if _goes_by_path(row) and row["sourcesystem_cd"] not in MARKS
        ]
        self._terms: dict[str, list[Row]] = defaultdict(list)
        for term in [*(term for of_table in terms.values() for term in of_table), *above]:
            if units_of(term["c_metadataxml"]):
                self._terms[_closed(term["c_dimcode"])].append(term)

    def against(self, decision: Decision, path: str) -> list[Row]:
        """Those that would misread the code's numbers if it were filed below this path, the nearest first."""
        return [
            term
            for folder in _at_and_above(path)
            for term in sorted(self._terms.get(folder, ()), key=lambda term: (term["c_synonym_cd"] == "Y", str(term)))
            if not are_on_its_scale(decision.units_in_use, term["c_metadataxml"], _test_name(decision, term))
        ]


def _placeable(ledger: Ledger, in_use: Collection[Key]) -> dict[str, list[Decision]]:
    """By LOINC code, with all their units. A path brings all the facts of a code, so that must have one target."""
    standing = Standing.after(it._replace(units_in_use=_without_null(it.units_in_use)) for it in ledger.in_force)
    whole = standing.mapped_whole()
    units: dict[Key, set[str]] = defaultdict(set)  # Today's, and those that the approvals saw.
    for key in in_use:
        units[key.every_unit()].add(key.unit or "")
    for key, decision in standing.approved.items():
        units[key.every_unit()].update(_without_null([key.unit or "", *decision.units_in_use]))
    if split := sorted({key.code for key in standing.approved if key.every_unit() not in whole}):
        log.warning(
            "%d code(s) stay out of the ontology, such as %r: i2b2's paths cannot tell units apart, and not all their "
            "units are approved with one LOINC code. The view mapped_measurement maps them unit by unit.",
            *(len(split), split[0]),
        )
    placed = defaultdict(list)
    for code, decision in whole.items():
        # Facts can have a longer code only where the site has widened i2b2's columns.
        fits = len(code.code) <= CODE_LENGTH or decision.units_in_use
        if fits and _loinc(decision.key.code) != decision.target.loinc:
            placed[decision.target.loinc].append(decision._replace(units_in_use=tuple(sorted(units[code] - {""}))))
    return dict(sorted(placed.items()))


def _without_null(units: Iterable[str]) -> tuple[str, ...]:
    """Release 0.1.0 recorded i2b2's null as a unit."""
    return tuple("" if unit == NULL else unit for unit in units)


def tables_of(warehouse: Warehouse) -> list[str]:
    """Those that `table_access` names and that this account may read."""
    named = warehouse.query("i2b2/ontology_table", columns(text="name"))["name"].to_pylist()
    return sorted(filter(warehouse.has, set(map(_table_name, named))))


def _writable_tables(warehouse: Warehouse) -> list[str]:
    present = [table for table in tables_of(warehouse) if warehouse.has(table, "c_fullname")]
    for table in present:
        warehouse.require(table, "c_basecode", "c_visualattributes", "c_dimcode", "sourcesystem_cd")
    if not present:
        log.warning(
            "No ontology table that table_access names was found, so only concept_dimension is written. "
            "If they are in another schema, give it as --vocabulary-schema."
        )
    return present


def _table_name(c_table_name: str | None) -> str:
    return (c_table_name or "").strip().rpartition(".")[2].lower()


def _terms_by_path(rows: list[Row], targets: Collection[str]) -> list[Row]:
    """The site's LOINC terms whose query goes by path. Under any other, a child's facts would not be found."""
    originals = [row for row in rows if row["c_synonym_cd"] != "Y" and row["sourcesystem_cd"] not in MARKS]
    terms = [row for row in originals if row["c_fullname"] and _loinc(row["c_basecode"])]
    if others := [term for term in terms if _loinc(term["c_basecode"]) in targets and not _goes_by_path(term)]:
        log.warning(
            "%d term(s) will not find the local codes, such as %s: their query does not go by concept_path.",
            *(len(others), others[0]["c_fullname"]),
        )
    return list(filter(_goes_by_path, terms))


def _goes_by_path(term: Row) -> bool:
    as_usual = all((term[name] or usual).strip().lower() == usual.lower() for name, usual in _BY_PATH.items())
    return as_usual and bool(term["c_dimcode"])


def _our_folder(roots: list[Row], missing: list[Decision], misfits: list[tuple[Decision, Row]]) -> tuple[str, Row]:
    """For the terms that the site lacks: in the laboratory tree, or else in the tree of the terms that do not fit."""
    labs = [root for root in roots if re.search(r"(?i)(\b|_)lab|loinc", f"{root['c_name']} {root['c_fullname']}")]
    labs = labs or [root for root in roots if any(it["c_fullname"].startswith(root["c_fullname"]) for _, it in misfits)]
    first = min([*missing, *(decision for decision, _ in misfits)], key=lambda it: it.step)
    if not labs:
        raise InputError(
            f"i2b2 has no term for {first.target} that suits {first.key}, and table_access names no laboratory "
            "tree to add one to. Add the term, or choose another target. Nothing was changed."
        )
    root = min(labs, key=lambda root: (len(root["c_fullname"]), root["c_fullname"]))
    top = root | {"c_dimcode": root["c_fullname"], "c_facttablecolumn": None}
    return _table_name(root["c_table_name"]), _term(top, "", None, "Further LOINC terms (omop-gram)", first)


def _term_in_its_unit(folder: Row, decision: Decision, sites_term: Row) -> Row:
    """It has no code, or it would also find the facts that are coded in LOINC, which are in the site's unit."""
    loinc, name, units = decision.target.loinc, _test_name(decision, sites_term), decision.units_in_use
    in_units = f"in {' or '.join(units)}"
    term = _term(folder, f"{loinc} {in_units}", None, f"{name} {in_units} (LOINC {loinc})", decision)
    return term | {"c_metadataxml": value_metadata(loinc, name, units, _day(decision))}


def _term(parent: Row, segment: str, code: str | None, name: str, decision: Decision) -> Row:
    return _BY_PATH | {
        "c_hlevel": (parent["c_hlevel"] or 0) + 1,
        "c_fullname": _below(parent["c_fullname"], segment),
        "c_name": name[:NAME_LENGTH],
        "c_synonym_cd": "N",
        "c_visualattributes": "FA",
        "c_basecode": code,
        "c_metadataxml": None,
        "c_facttablecolumn": parent["c_facttablecolumn"] or "concept_cd",
        "c_columndatatype": "T",
        "c_dimcode": _below(parent["c_dimcode"], segment),
        "c_tooltip": "Added by omop-gram",
        "m_applied_path": "@",
        "update_date": _day(decision),
        "sourcesystem_cd": OUR_NAME,
    }


def _child(term: Row, decision: Decision, under_a_leaf: bool) -> Row:
    code, xml = decision.key.code, term["c_metadataxml"]
    return _term(term, code, code, decision.name or code, decision) | {
        "c_visualattributes": "LA",
        "c_metadataxml": xml if decision.units_in_use and units_of(xml) else None,
        "sourcesystem_cd": UNDER_A_LEAF if under_a_leaf else OUR_NAME,
    }


def _dimension_row(path: str, code: str, name: str, decision: Decision) -> Row:
    described = {"name_char": (name or code)[:NAME_LENGTH], "update_date": _day(decision), "sourcesystem_cd": OUR_NAME}
    return {"concept_path": path, "concept_cd": code} | described


def _difference(
    warehouse: Warehouse, table: str, found: list[Row], wanted: list[Row], codes: Collection[str]
) -> Change:
    """Marked rows are ours, except the codes of another ledger and the folders above those."""
    path, code = ("concept_path", "concept_cd") if table == DIMENSION else ("c_fullname", "c_basecode")
    marked = [row for row in found if row["sourcesystem_cd"] in MARKS]
    others = [row[path] for row in marked if row[code] and row[code] not in codes and not _loinc(row[code])]
    theirs = {it for other in others for it in (other, _parent(other), _parent(_parent(other)))}
    return difference(warehouse, table, [path], wanted, Found(marked, lambda row: row[path] not in theirs))


def _leaves_and_folders(
    warehouse: Warehouse, table: str, terms: list[Row], children: list[Row], removed: list[Row]
) -> Iterator[Change]:
    """The leaves that become folders, then the folders that we made and that are about to be empty."""
    parents = {_parent(row["c_fullname"]) for row in children}
    emptied = {_parent(row["c_fullname"]) for row in removed if row["sourcesystem_cd"] == UNDER_A_LEAF} - parents
    if emptied:
        below = find(warehouse, table, "i2b2/writeback/rows_below", paths=sorted(emptied), lengths={*map(len, emptied)})
        emptied -= {
            _parent(path) for path in {row["c_fullname"] for row in below} - {row["c_fullname"] for row in removed}
        }
    for old, new, paths in [("L", "F", parents), ("F", "L", emptied)]:
        changing = [term for term in terms if _kind(term) == old and _closed(term["c_fullname"]) in paths]
        updated = [(term, {"c_visualattributes": new + term["c_visualattributes"][1:]}) for term in changing]
        # A synonym shares its term's path.
        has_synonyms = changing and all(term["c_synonym_cd"] for term in changing)
        yield Change(table, ["c_fullname", "c_synonym_cd"] if has_synonyms else ["c_fullname"], updated=updated)


def _below(path: str, code: str) -> str:
    """i2b2 puts a path into LIKE as it is, so a segment has no wildcard, quote or backslash. Case may not count."""
    plain = re.sub(r"[^A-Za-z0-9:.-]", "-", code[:CODE_LENGTH])
    segment = f"{OUR_NAME}-{plain}-{zlib.crc32(code.encode()):08x}" if code else OUR_NAME
    if len(below := f"{_closed(path)}{segment}\\") > PATH_LENGTH:
        raise InputError(
            f"The path for {code!r} below {path} would pass i2b2's {PATH_LENGTH} characters. Nothing was changed."
        )
    return below


def _closed(path: str) -> str:
    return path.removesuffix("\\") + "\\"


def _parent(path: str) -> str:
    return path.removesuffix("\\").rpartition("\\")[0] + "\\"


def _at_and_above(path: str) -> list[str]:
    steps = _closed(path).split("\\")
    return ["\\".join(steps[:depth]) + "\\" for depth in range(len(steps) - 1, 1, -1)]


def _test_name(decision: Decision, term: Row) -> str:
    return decision.target_name or term["c_name"] or str(decision.target)


def _kind(term: Row) -> str:
    return (term["c_visualattributes"] or "")[:1]


def _loinc(concept_cd: str | None) -> str:
    return match[1] if (match := LOINC_TERM.fullmatch((concept_cd or "").strip())) else ""


def _day(decision: Decision) -> datetime:
    return datetime.combine(decision.recorded_at, time.min)

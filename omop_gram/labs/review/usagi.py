"""Usagi's save file: our proposals go out in it, and a person's review comes back in it."""

import re
from decimal import ROUND_HALF_UP, Decimal, InvalidOperation
from pathlib import Path

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.files import read_table, write_csv
from omop_gram.labs.codes import KEY
from omop_gram.labs.review.decisions import AUTHOR, Key

SOURCE = "ADD_INFO:source"
UNIT = "ADD_INFO:unit"
UNITLESS = "ADD_INFO:unitless"  # An empty unit means every unit, so "results without one" needs a mark of its own.
LOINC = "ADD_INFO:loinc"  # Prefixed, or a spreadsheet would turn 2823-3 into March 2823.
SAVED = "ADD_INFO:saved_target"  # Tells which of conceptId and the LOINC column was edited since.
EXACT_CODE = "ADD_INFO:exact_code"  # A copy of the code that a spreadsheet leaves alone.
CONFIDENCE = "ADD_INFO:confidence"
EVIDENCE = "ADD_INFO:evidence"

# Every column that we write, in order, with the text that Usagi needs where nothing is known.
DEFAULTS = {
    "sourceCode": "",
    "sourceName": "",
    "sourceFrequency": "0",
    "sourceAutoAssignedConceptIds": "",
    UNIT: "",
    UNITLESS: "",
    SOURCE: "",
    "ADD_INFO:specimen": "",
    LOINC: "",
    CONFIDENCE: "",
    EVIDENCE: "",
    "ADD_INFO:runners_up": "",
    SAVED: "",
    EXACT_CODE: "",
    "matchScore": "0.00",
    "mappingStatus": "UNCHECKED",
    "equivalence": "UNREVIEWED",
    "statusSetBy": "",
    "statusSetOn": "0",
    "conceptId": "0",
    "conceptName": "",
    "domainId": "",
    "mappingType": "MAPS_TO",
    "comment": "",
    "createdBy": "",
    "createdOn": "0",
    "assignedReviewer": "",
}
# Usagi's "export for review" names the target differently, and gives its code.
_OTHER_NAMES = {"targetConceptId": "conceptId", "targetConceptName": "conceptName", "targetConceptCode": "conceptCode"}
# That export has no mappingStatus exactly when it holds only approved rows. These columns tell it from other files.
_OF_THE_EXPORT = ["matchScore", "targetConceptId", "targetConceptName", "targetVocabularyId", "targetDomainId"]
_NEARLY_STATUS = r"(?i)(?!ADD_INFO:).*(status|approv|check|review|equivalence)"

_USAGI_FIELD = r'(?:"(?:[^"\\\n]|\\.)*"|[^",\n]*)'
_LINE_WITH_ESCAPED_QUOTE = re.compile(rf'^(?=.*\\"){_USAGI_FIELD}(?:,{_USAGI_FIELD})*$', re.MULTILINE)
_NEARLY_UNIT = r"(?i)(add.?info\W*_?|source.?)?units?"
_SURVIVES_A_SPREADSHEET = r"[1-9]\d{0,10}|\D*"


def is_loinc(code: str) -> bool:
    """Whether the text has a LOINC code's shape and its mod-10 check digit."""
    if not re.fullmatch(r"[0-9]{1,7}-[0-9]", code):
        return False
    digits = [int(digit) for digit in reversed(code.replace("-", ""))]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def read_usagi(path: str | Path, encoding: str | None = None) -> pd.DataFrame:
    """Every column of the file as text, ours at their defaults where it lacks them. The index is the row number."""
    optional = [*DEFAULTS, *_OTHER_NAMES, *_OF_THE_EXPORT, "conceptCode"]
    rows = read_table(path, ["sourceCode"], optional, unescape=True, prepare=_double_quotes, encoding=encoding)
    rows.attrs.clear()
    if "mappingStatus" not in rows:
        _require_export_of_approved_rows(rows, path)
        rows["mappingStatus"] = "APPROVED"
    rows = rows.rename(columns={other: ours for other, ours in _OTHER_NAMES.items() if ours not in rows})
    if not {"conceptId", "conceptCode", LOINC} & set(rows):
        raise InputError(f"{path} has no column conceptId.")
    if UNIT not in rows and (near := [name for name in rows if re.fullmatch(_NEARLY_UNIT, name)]):
        raise InputError(
            f"{path} has a column {near[0]}. Name it {UNIT}, or each row would map its code in every unit."
        )
    for name, cells in rows.items():
        if cells.str.contains("\\", regex=False).any():
            rows[name] = cells.str.replace(r"\\([\\n])", lambda pair: "\n" if pair[1] == "n" else "\\", regex=True)
    return rows.assign(**{name: default for name, default in DEFAULTS.items() if name not in rows})


def _require_export_of_approved_rows(rows: pd.DataFrame, path: str | Path) -> None:
    if {*_OF_THE_EXPORT} - {*rows} or any(re.match(_NEARLY_STATUS, name) for name in rows):
        raise InputError(
            f"{path} has no column mappingStatus, so nothing says which rows a person approved. "
            'Give the file that Usagi saves, or its "Export for review".'
        )


def keys(rows: pd.DataFrame) -> list[Key]:
    """Whose mapping each row is. A code that a spreadsheet rewrote as the same number gets its spelling back."""
    columns = zip(*(rows[name].tolist() for name in [SOURCE, "sourceCode", EXACT_CODE, UNIT, UNITLESS]), strict=True)
    return [
        Key(source.strip(), _restored(code, exact), unit if unit.strip() else "" if unitless.strip() else None)
        for source, code, exact, unit, unitless in columns
    ]


def proposals(codes: pd.DataFrame, candidates: pd.DataFrame) -> pd.DataFrame:
    """One UNCHECKED row for each code, in the order of `codes`, holding its best candidate."""
    ranked = candidates.reindex(
        columns=[*KEY, "rank", "loinc", "concept_id", "concept_name", "probability", "status", "evidence"]
    )
    ranked = ranked.astype({"concept_name": object}).fillna({"concept_id": 0, "concept_name": ""})
    ranked = ranked.sort_values("rank", kind="stable")
    runner_up = ranked.duplicated(KEY)
    others = ranked[runner_up]
    described = [
        f"LOINC {row.loinc} = {row.concept_id:.0f} {row.concept_name} ({row.probability:.2f})"
        for row in others.itertuples()
    ]
    runners_up = others.assign(runners_up=described).groupby(KEY)["runners_up"].agg(" | ".join).reset_index()
    best = codes.reindex(columns=[*KEY, "name", "specimen"]).merge(ranked[~runner_up], how="left", on=KEY)
    best = best.merge(runners_up, how="left", on=KEY)
    text = best.drop(columns=["rank", "concept_id", "probability"]).astype(object).fillna("").astype(str)
    concept_id = best["concept_id"].fillna(0).astype("int64").astype(str)
    proposed = text["loinc"] != ""
    name = text["name"].where(text["name"] != "", text["code"])
    # Usagi joins neighbouring rows of one code and name into a single mapping with several targets.
    variant = (text["source"] + " " + text["unit"].replace("", "no unit")).str.strip()
    columns = {
        "sourceCode": text["code"],
        "sourceName": name.mask(text["code"].duplicated(keep=False), name + " [" + variant + "]"),
        "sourceFrequency": volume(codes).clip(upper=2**31 - 1).astype(str).to_numpy(),
        UNIT: text["unit"],
        UNITLESS: (best["unit"] == "").map({True: "only results without a unit", False: ""}),
        SOURCE: text["source"],
        "ADD_INFO:specimen": text["specimen"],
        LOINC: ("LOINC:" + text["loinc"]).where(proposed, ""),
        CONFIDENCE: text["status"],
        EVIDENCE: text["evidence"],
        "ADD_INFO:runners_up": text["runners_up"],
        SAVED: _saved(text["loinc"], concept_id),
        EXACT_CODE: ("code:" + text["code"]).mask(text["code"].str.fullmatch(_SURVIVES_A_SPREADSHEET), ""),
        "matchScore": best["probability"].fillna(0).map("{:.2f}".format),
        "conceptId": concept_id,
        "conceptName": text["concept_name"].where(proposed, "Unmapped"),
        "domainId": proposed.map({True: "Measurement", False: ""}),
        "createdBy": AUTHOR,
    }
    return pd.DataFrame(DEFAULTS | columns, index=best.index)


def volume(codes: pd.DataFrame) -> pd.Series:
    """How many rows each code has: all of them where that is known, else those with a number."""
    counts = codes.reindex(columns=["n_rows", "n_results"]).astype("float64")
    return counts["n_rows"].fillna(counts["n_results"]).fillna(0).astype("int64")


def write_usagi(codes: pd.DataFrame, candidates: pd.DataFrame, path: str | Path, encoding: str | None = None) -> None:
    """Writes the proposals, commonest code first. Rows of an existing file that a person worked on stay as they are."""
    if Path(path).suffix.lower() in (".xlsx", ".gz"):
        raise InputError(f"A Usagi file is plain CSV, so it cannot be written as {path}.")
    rows = proposals(codes, candidates).iloc[(-volume(codes).to_numpy()).argsort(kind="stable")]
    if Path(path).is_file() and Path(path).stat().st_size:
        try:
            rows = _merged(_without_settled_flags(read_usagi(path, encoding), candidates), rows)
        except InputError as error:
            raise InputError(f"{error} It was left as it is, since it may hold a review. Give another name.") from None
    write_rows(rows, path)


def write_rows(rows: pd.DataFrame, path: str | Path) -> None:
    write_csv(rows.apply(_escaped), path)


def _without_settled_flags(existing: pd.DataFrame, candidates: pd.DataFrame) -> pd.DataFrame:
    """A flagged proposal that has left its code's candidates was applied, and makes way for the next one."""
    offered = candidates.dropna(subset="loinc").groupby(KEY)["loinc"].agg(set).to_dict()
    loincs = existing[LOINC].str.removeprefix("LOINC:")
    flagged = (existing["mappingStatus"] == "FLAGGED") & (existing[SAVED] == _saved(loincs, existing["conceptId"]))
    gone = [key in offered and loinc not in offered[key] for key, loinc in zip(keys(existing), loincs, strict=True)]
    return existing[~(flagged & (loincs != "") & pd.Series(gone, existing.index, bool))]


def _merged(existing: pd.DataFrame, fresh: pd.DataFrame) -> pd.DataFrame:
    own_columns = [name for name in existing if name not in DEFAULTS]
    ours = (existing["createdBy"] == AUTHOR) & (existing[own_columns] == "").all(axis="columns")
    ours &= existing[SAVED] == _saved(existing[LOINC].str.removeprefix("LOINC:"), existing["conceptId"])
    usagis = (existing["createdBy"] == "<auto>") & existing["sourceCode"].isin(fresh["sourceCode"])
    unchecked = existing[["mappingStatus", "comment", "assignedReviewer"]].eq(["UNCHECKED", "", ""]).all(axis="columns")
    untouched = unchecked & (ours | usagis)
    kept = {key for key, replaceable in zip(keys(existing), untouched, strict=True) if not replaceable}
    parts = [
        existing.loc[[key in kept for key in keys(existing)]],
        fresh.loc[[key not in kept and key.every_unit() not in kept for key in keys(fresh)]],
    ]
    return pd.concat(parts)[[*DEFAULTS, *own_columns]].fillna("")


def _saved(loinc: pd.Series, concept_id: pd.Series) -> pd.Series:
    return "LOINC:" + loinc + " concept:" + concept_id


def _restored(code: str, exact: str) -> str:
    exact = exact.removeprefix("code:")
    try:
        shown = Decimal(code.replace(",", "."))
        meant = Decimal(exact).quantize(shown, ROUND_HALF_UP) if "E+" in code.upper() else Decimal(exact)
        return exact if meant == shown else code
    except InvalidOperation:
        return code


def _double_quotes(text: str) -> str:
    r"""Usagi writes a quote inside a cell as \" where every other program writes ""."""

    def standard(line: re.Match[str]) -> str:
        return re.sub(r'\\[\\"]', lambda pair: '""' if pair[0] == '\\"' else pair[0], line[0])

    return _LINE_WITH_ESCAPED_QUOTE.sub(standard, text)


def _escaped(column: pd.Series) -> pd.Series:
    """Usagi reads line by line, so a cell's line breaks are spelled out, as it does itself."""
    return column.astype(str).str.replace("\\", "\\\\").str.replace(r"\r\n|\r|\n", r"\\n", regex=True)

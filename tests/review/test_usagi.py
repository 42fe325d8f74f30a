import csv
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omop_gram import InputError
from omop_gram.labs.review.rejects import set_aside
from omop_gram.labs.review.usagi import is_loinc, keys, read_usagi, write_usagi
from omop_gram.labs.review.verdicts import read_review
from tests.review.proposals import AWKWARD, CANDIDATES, CODES, verdicts
from tests.support import write_rows

FILE = Path("review.csv")
ALL_APPROVED = {
    ("K", "mmol/L", "approved", 3023103, "2823-3"),
    ("GLU", "mg/dL", "approved", 3013826, "14749-6"),
    ("GLU", "mmol/L", "approved", 3013826, "14749-6"),
    ("00123", "", "no_match", 0, ""),
    ("-A", "+/-", "approved", 3019550, "2951-2"),
}


@pytest.fixture
def rows():
    write_usagi(CODES, CANDIDATES, FILE)
    with FILE.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def approved(rows):
    return [row | {"mappingStatus": "APPROVED"} for row in rows]


def test_proposals_are_unchecked_rows_in_usagis_columns(rows):
    assert " ".join(name for name in rows[0] if not name.startswith("ADD_INFO:")) == (
        "sourceCode sourceName sourceFrequency sourceAutoAssignedConceptIds matchScore mappingStatus equivalence "
        "statusSetBy statusSetOn conceptId conceptName domainId mappingType comment createdBy createdOn "
        "assignedReviewer"
    )
    assert [(it["sourceFrequency"], it["conceptId"], it["matchScore"]) for it in rows[::3]] == [
        ("600", "3023103", "0.90"),
        ("50", "0", "0.00"),
    ]
    assert rows[1]["sourceName"] != rows[2]["sourceName"]  # Or Usagi would join them.
    assert len(FILE.read_text("utf-8").splitlines()) == 6
    assert read_review(FILE).decisions == []
    assert verdicts(read_review(FILE, accept_confident=True)) == {("K", "mmol/L", "approved", 3023103, "2823-3")}


def test_formulas_are_escaped_and_restored(rows):
    assert not [cell for row in rows for cell in row.values() if cell.startswith(tuple("=+-@"))]
    assert read_usagi(FILE).iloc[-1][["sourceCode", "sourceName", "ADD_INFO:unit"]].tolist() == ["-A", AWKWARD, "+/-"]


@settings(max_examples=25)
@given(st.text("ab\\n\"',;=-@\n µ", min_size=1, max_size=8).filter(str.strip))
def test_any_code_comes_back_as_it_was(tmp_path_factory, code):
    path = tmp_path_factory.mktemp("usagi") / "review.csv"
    write_usagi(CODES[:1].assign(code=code, name=code), CANDIDATES, path)
    assert keys(read_usagi(path)) == [("", code, "mg/dL")]


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16")])
def test_a_file_that_went_through_excel_still_applies(rows, separator, encoding):
    frame = pd.DataFrame(approved(rows)).replace({"00123": "123", "0.90": "0,9"}).assign(statusSetOn="1,7E+12")
    frame.to_csv(FILE, sep=separator, encoding=encoding, index=False)
    assert verdicts(read_review(FILE)) == ALL_APPROVED


def test_a_workbook_applies_and_is_never_overwritten(rows):
    frame = pd.DataFrame(approved(rows)).astype({"conceptId": int})
    frame.to_excel("review.xlsx", index=False)
    assert verdicts(read_review("review.xlsx")) == ALL_APPROVED
    with pytest.raises(InputError, match="plain CSV"):
        write_usagi(CODES, CANDIDATES, "review.xlsx")


@pytest.mark.parametrize(
    ("position", "edit", "cause"),
    [
        (0, {"ADD_INFO:loinc": "Mar-23"}, "took it for a date"),
        (0, {"ADD_INFO:loinc": "01.03.2823"}, "took it for a date"),
        (0, {"conceptId": "3.02E+06"}, "rounded"),
        (0, {"ADD_INFO:loinc": "6298-4"}, "conceptId is still 3023103"),
        (3, {"sourceCode": "2-Jan"}, "was written as '00123'"),
        (4, {"sourceCode": "#NAME?"}, "spreadsheet"),
        (4, {"ADD_INFO:unit": "#NAME?"}, "spreadsheet"),
        (1, {"sourceCode": ""}, "sourceCode is empty"),
    ],
)
def test_damage_is_refused_with_its_row_and_cause(rows, position, edit, cause):
    rows[position] |= edit
    with pytest.raises(InputError, match=f"row {position + 2}: .*{cause}"):
        set_aside(read_review(write_rows(FILE, approved(rows))))


def test_a_target_changed_in_usagi_outranks_our_stale_columns_and_rejects_the_proposal(rows):
    edited = [rows[0] | {"conceptId": "3005456"}, rows[1] | {"conceptId": "0"}]
    assert verdicts(read_review(write_rows(FILE, approved(edited)))) == {
        ("K", "mmol/L", "approved", 3005456, ""),
        ("K", "mmol/L", "rejected", 3023103, "2823-3"),
        ("GLU", "mg/dL", "no_match", 0, ""),
        ("GLU", "mg/dL", "rejected", 3013826, "14749-6"),
    }


def test_proposing_again_keeps_what_a_person_did(rows):
    rows[0] |= {"mappingStatus": "APPROVED", "conceptId": "3005456", "my notes": "checked"}
    rows[1] |= {"comment": "not sure"}
    write_rows(FILE, rows)
    write_usagi(CODES, CANDIDATES.assign(concept_id=1), FILE)
    again = read_usagi(FILE)
    assert again["conceptId"].tolist() == ["3005456", "3013826", "1", "1", "1"]
    assert again["my notes"].tolist() == ["checked", "", "", "", ""]

    FILE.write_text("something,else\n1,2\n")
    with pytest.raises(InputError, match="left as it is"):
        write_usagi(CODES, CANDIDATES, FILE)
    assert FILE.read_text() == "something,else\n1,2\n"


@pytest.mark.parametrize("heading", ["Unit", "ADD_INFO: units", "add_info_unit"])
def test_units_under_another_heading_are_not_passed_over(heading):
    FILE.write_text(f"sourceCode,{heading},mappingStatus,conceptId\nGLU,mg/dL,APPROVED,3004501\n")
    with pytest.raises(InputError, match="Name it ADD_INFO:unit"):
        read_review(FILE)


def test_a_flag_stays_until_its_candidate_is_gone(rows):
    write_rows(FILE, [rows[0] | {"mappingStatus": "FLAGGED"}])
    for candidates, expected in [(CANDIDATES, ["FLAGGED", "3023103"]), (CANDIDATES[1:], ["UNCHECKED", "3005456"])]:
        write_usagi(CODES, candidates, FILE)
        assert read_usagi(FILE).iloc[0][["mappingStatus", "conceptId"]].tolist() == expected


@pytest.mark.parametrize(
    "text",
    [
        # Before Usagi 1.4, which also escapes a quote in its own way.
        "sourceCode,sourceName,sourceFrequency,sourceAutoAssignedConceptIds,matchScore,mappingStatus,conceptId,comment\n"
        'K,"K, \\"stat\\"",5,,0.5,APPROVED,3023103,\nX,x,1,,0.1,UNCHECKED,1,\n',
        # Exported for review.
        "sourceCode,sourceName,matchScore,mappingStatus,targetConceptId,targetConceptName\n"
        'K,"K, ""stat""",0.5,APPROVED,3023103,Potassium\n',
        # Exported for review, approved rows only.
        "sourceCode,sourceName,matchScore,targetConceptId,targetConceptName,targetVocabularyId,targetDomainId\n"
        'K,"K, ""stat""",0.5,3023103,Potassium,LOINC,Measurement\n',
        # With a second target for the unit.
        "sourceCode,sourceName,mappingStatus,conceptId,mappingType\n"
        'K,"K, ""stat""",APPROVED,3023103,MAPS_TO\nK,"K, ""stat""",APPROVED,8753,MAPS_TO_UNIT\n',
    ],
)
def test_usagis_other_column_sets(text):
    FILE.write_text(text)
    review = read_review(FILE)
    assert verdicts(review) == {("K", None, "approved", 3023103, "")}
    assert review.decisions[0].name == 'K, "stat"'


EXPORT = "sourceCode,matchScore,targetConceptId,targetConceptName,targetVocabularyId,targetDomainId"


@pytest.mark.parametrize(
    "headings",
    [
        "sourceCode,conceptId",
        "sourceCode,matchScore,targetConceptId",
        f"{EXPORT},Status",
        f"{EXPORT},approved by",
        "source_code,source_concept_id,source_vocabulary_id,target_concept_id,target_vocabulary_id",
    ],
)
def test_no_other_file_without_a_status_is_taken_for_approved(headings):
    FILE.write_text(f"{headings}\nK{',3023103' * headings.count(',')}\n")
    with pytest.raises(InputError, match=r"no (header with the )?columns? (mappingStatus|sourceCode)"):
        read_review(FILE)


def test_our_proposals_without_their_status_are_not_taken_for_approved(rows):
    pd.DataFrame(rows).drop(columns="mappingStatus").to_csv(FILE, index=False)
    with pytest.raises(InputError, match="no column mappingStatus"):
        read_review(FILE)


@pytest.mark.parametrize("status", ["UNCHECKED", ""])
def test_an_export_with_unapproved_rows_approves_none_of_them(status):
    FILE.write_text(f"{EXPORT},mappingStatus\nK,1,3023103,Potassium,LOINC,Measurement,{status}\n")
    assert read_review(FILE).decisions == []


def test_a_real_usagi_file_is_read_and_keeps_its_reviews(shared):
    real = shared / "data/labs/amsterdam.usagi.csv"
    expected = pd.read_csv(real, dtype=str, keep_default_na=False).query("mappingStatus == 'APPROVED'")
    expected = expected[expected.mappingType == "MAPS_TO"]
    FILE.write_bytes(real.read_bytes())
    write_usagi(CODES, CANDIDATES, FILE)
    for path in (real, FILE):
        review = read_review(path)
        found = [(it.key.code, str(it.target.concept_id)) for it in review.decisions if it.verdict != "rejected"]
        assert (review.problems, len(found) > 400) == ([], True)
        assert found == list(zip(expected.sourceCode, expected.conceptId, strict=True))


def test_the_check_digit_agrees_with_every_published_loinc_code(shared):
    published = pd.read_csv(shared / "data/loinc/Loinc.csv.gz", usecols=["LOINC_NUM"]).LOINC_NUM
    assert published.map(is_loinc).all()
    assert not published.map(lambda code: is_loinc(f"{code[:-1]}{(int(code[-1]) + 1) % 10}")).any()

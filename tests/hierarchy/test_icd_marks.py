import pytest

from omop_gram.terminology import icd, packaged
from omop_gram.terminology.icd_marks import ends_in_certainty, unmarked
from tests.extraction.test_diagnoses import concept, condition, i2b2, omop


@pytest.mark.parametrize(
    ("codes", "texts"),
    [
        ("I50", ["I50.-", "I50-", "I50.–", "i50.", "I50X", "I50.X", "I50X-", "I50.+0"]),
        (
            "E11.2",
            ["E11.2†", "E11.2+", "†E11.2", "E11.2 +", "E11.2-", "E11,2", "E11.2D", "E11.2 L", "E11.2R", "E11.2B"],
        ),
        ("N083", ["N083*", "N083A", "N083!", "(N083*)"]),
        ("A17.8 G63.2", ["A17.8+G63.2", "A17.8† G63.2*", "A17.8+ G63.2*", "A17.8/G63.2", "A17.8D, G63.2A"]),
    ],
)
def test_marks_and_fillers_come_off(codes, texts):
    assert {text: [*unmarked(text)] for text in texts} == {text: [(c, "") for c in codes.split()] for text in texts}


@pytest.mark.parametrize("text", ["I50-I52", "428.0", "B12 LOW", "", "G35.D", "C83.3A", "S72.999A", "I48.9C"])
def test_other_texts_stay_as_they_are(text):
    assert unmarked(text) == [(text, "")]


def test_no_code_of_icd10cm_loses_a_letter():
    codes = [icd.dotted(icd.ICD10, code) for code in packaged.icd10_codes()]
    assert [code for code in codes if unmarked(code, german=True) != [(code, "")]] == []
    assert not ends_in_certainty(codes)


def test_swedens_subdivisions_and_the_uks_asterisks_rule_nothing_out():
    assert not ends_in_certainty(["E11.6A", "E11.6C", "E11.6D", "E11.6E", "M79.1G", "E11.6W"])
    assert not ends_in_certainty(["A178D", "G632A", "I10X"])
    assert ends_in_certainty(["I10.90G", "I50.9A"])


def test_a_pair_gives_two_codes_and_is_counted_as_one_row(dsn):
    texts = ["I50.-", "J81X", "E11.2† N08.3*"]
    conditions = [*map(condition, texts), condition("A17.8+G63.2", source=1)]
    codes, reasons = omop(dsn, conditions, concept=[concept(1, "ICD10", "A17.8")])
    assert [code for *_, code in codes] == ["A17.8", "E11.2", "G63.2", "I50", "J81", "N08.3"]
    assert reasons == {"ICD10CM": 4}


def test_i2b2_codes_lose_their_marks_too(duckdb_dsn):
    codes, reasons = i2b2(duckdb_dsn, [("ICD10:I50.-", "@"), ("ICD10:E11.2+N08.3*", "@")])
    assert [code for *_, code in codes] == ["E11.2", "I50", "N08.3"]
    assert reasons == {"ICD10CM": 2}

import gzip
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omop_gram.errors import InputError
from omop_gram.terminology import icd, packaged
from omop_gram.terminology.ahrq import read_ahrq
from omop_gram.terminology.ccs import Ccs
from omop_gram.terminology.placing import place_codes

MULTI_LEVEL = """'ICD-9-CM CODE','CCS LVL 1','CCS LVL 1 LABEL','CCS LVL 2','CCS LVL 2 LABEL','CCS LVL 3','CCS LVL 3 LABEL'
'1530 ','2',"Neoplasms",'2.1',"Colorectal cancer",'2.1.1',"Cancer of colon [14.]"
'1930 ','2',"Neoplasms",'2.10',"Cancer, other [36.]",' ',' '
"""  # noqa: E501


@pytest.fixture(scope="module")
def default():
    return Ccs(read_ahrq([]))


@pytest.fixture(scope="module")
def ahrq(shared):
    return read_ahrq([shared / "data/ahrq"])


def ancestors(ccs, *code, kind="ccs"):
    rows = place_codes([code], kind, ccs, lambda codes: {}).ancestors
    return dict(zip(rows.ancestor, rows.distance, strict=True))


def test_both_revisions_share_one_graph_without_a_download(default):
    expected = {"CCS:108": 1, "CCS-level:7": 2, "ROOT": 3}
    assert ancestors(default, "ICD9CM", "428.0") == ancestors(default, "ICD10CM", "I50.22") == expected


def test_the_same_characters_are_another_disease_in_each_revision(default):
    assert "CCS:2603" in ancestors(default, "ICD9CM", "E880.1")  # A fall.
    assert "CCS:58" in ancestors(default, "ICD10CM", "E88.01")  # A metabolic disorder.


def test_a_category_code_lies_under_what_covers_its_descendants(default):
    assert ancestors(default, "ICD9CM", "428") == {"CCS:108": 1, "CCS-level:7": 2, "ROOT": 3}
    assert ancestors(default, "ICD9CM", "250") == {"CCS:49": 1, "CCS:50": 1, "CCS-level:3": 2, "ROOT": 3}


def test_an_unknown_code_is_not_hung_on_the_root(default):
    assert ancestors(default, "ICD10CM", "W99.99") != {}
    assert ancestors(default, "ICD9CM", "000.1") == {}


def test_ahrq_files_keep_padding_quotes_and_level_ten_apart():
    Path("multi.csv").write_text(MULTI_LEVEL)
    ccs = Ccs(read_ahrq([Path("multi.csv")]))
    assert ancestors(ccs, "ICD9CM", "153.0") == {"CCS:14": 1, "CCS-level:2.1": 2, "CCS-level:2": 3, "ROOT": 4}
    assert ancestors(ccs, "ICD9CM", "193.0") == {"CCS:36": 1, "CCS-level:2": 2, "ROOT": 3}


@pytest.mark.parametrize(("damage", "cause"), [(("'2.10'", "2.1"), "2.10 into 2.1"), (("'1530 '", "10"), "zeros")])
def test_an_ahrq_file_that_a_spreadsheet_damaged_is_refused(damage, cause):
    Path("multi.csv").write_text(MULTI_LEVEL.replace(*damage))
    with pytest.raises(InputError, match=cause):
        read_ahrq([Path("multi.csv")])


def test_ahrqs_own_files_give_every_level_to_both_revisions(ahrq):
    ccs = Ccs(ahrq)
    above = {"CCS:108": 2, "CCS-level:7.2": 3, "CCS-level:7": 4, "ROOT": 5}
    assert ancestors(ccs, "ICD9CM", "428.0") == {"CCS-level:7.2.11.1": 1, **above}
    assert ancestors(ccs, "ICD10CM", "I50.22") == {node: distance - 1 for node, distance in above.items()}


def test_the_default_source_agrees_with_ahrqs_files(shared, default):
    def agreement(revision, name, title_rows):
        with gzip.open(shared / "data/ahrq" / name, "rt", encoding="latin-1") as file:
            cells = pd.read_csv(file, skiprows=title_rows, dtype=str).iloc[:, :2].map(lambda cell: cell.strip("' "))
        listed = [(code, category) for code, category in cells.to_numpy() if code]
        return sum(default.place(revision, code).places[0].category == category for code, category in listed) / len(
            listed
        )

    assert agreement("ICD9CM", "$dxref 2015.csv.gz", 1) > 0.999
    assert agreement("ICD10CM", "ccs_dx_icd10cm_2019_1.csv.gz", 0) > 0.9


def test_icds_own_tree(default):
    assert list(ancestors(default, "ICD9CM", "428.22", kind="icd")) == [
        "ICD9CM:428.2",
        "ICD9CM:428",
        "ICD9CM:390-459",
        "ROOT",
    ]


def test_no_current_icd10_category_is_left_out(default):
    assert [
        code
        for code in {code[:3]: code for code in packaged.icd10_codes()}.values()
        if not default.place("ICD10CM", code)
    ] == []


@given(st.data())
def test_every_listed_code_and_heading_reaches_the_root_last(default, data):
    revision = data.draw(st.sampled_from(icd.REVISIONS))
    listed = packaged.icd9_codes() if revision == icd.ICD9 else packaged.icd10_codes()
    bare = listed[data.draw(st.integers(0, len(listed) - 1))]
    code = icd.read(revision, bare[: data.draw(st.integers(icd.category_length(revision, bare), len(bare)))])
    found = ancestors(default, revision, code)
    assert any(node.startswith("CCS:") for node in found)
    assert found.pop("ROOT") > max(found.values())

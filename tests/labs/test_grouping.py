"""Blocks, the paper's pair features, and map-labs group."""

import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from omop_gram.labs.codes import Site
from omop_gram.labs.linking.blocking import pairs_in, unit_blocks
from omop_gram.labs.linking.grouping import name_lots
from omop_gram.labs.linking.paper import PaperFeatures
from tests.labs.site import TESTS, code
from tests.support import write_rows


def test_blocks_convert_units_keep_codes_without_one_and_stay_small():
    others = [code(f"o{n}", "", "g/L", 1.2**n) for n in range(-30, 30)]
    site = Site(pd.DataFrame([code("a", "", "g/L", 40), code("b", "", "mg/dL", 4000), code("c", "", "", 40), *others]))
    blocks = unit_blocks(site, np.arange(len(site)))
    assert {(0, 1), (0, 2)} <= set(zip(*pairs_in(blocks), strict=True))
    assert max(map(len, blocks)) < 15


def test_the_papers_features_compare_after_conversion():
    site = Site(pd.DataFrame([code("a", "", "g/L", 40), code("b", "", "g/dL", 4), code("c", "", "g/L", 400)]))
    same, apart = PaperFeatures(site).of(np.array([0, 0]), np.array([1, 2]))
    assert same[:-1] == pytest.approx(0, abs=0.01)
    assert (same[-1], apart[-1]) == (pytest.approx(1, abs=0.1), 0)  # The histograms' overlap.
    assert apart[0] == pytest.approx(np.log(1 + 360), abs=0.01)  # The means' difference.


def test_a_name_or_a_code_lies_on_one_side_of_the_split():
    rows = [code("a", "Sodium", "mmol/L"), code("b", " SODIUM"), code("c", "K", "mmol/L"), code("c", "Kalium", "meq/L")]
    lots = name_lots(pd.DataFrame(rows).assign(source=""))
    assert lots[0] == lots[1] != lots[2] == lots[3]


@pytest.mark.usefixtures("vocabulary")
def test_twins_are_grouped_where_none_is_mapped(cli):
    rows = [
        code("a", "Hemoglobin", "g/dL", 12.5),
        code("b", "Hb", "g/L", 126),
        code("c", "Zorblex", "U/L", 900),
        code("d", "ZORBLEX", "E/l", 905),
        code("e", "Sodium", "mmol/L", 139, 0.02, loinc="2951-2"),
        code("f", "Natrium", "mmol/L", 139, 0.02),
        code("g", "Chloride", "mmol/L", 104, 0.03),
    ]
    result = cli("map-labs", "group", "--codes", write_rows(Path("in.csv"), rows), "--out", "out.csv")
    groups = pd.read_csv("out.csv", keep_default_na=False)
    assert sorted(groups.groupby("group").code.sum()) == ["ab", "cd", "ef", "g"]
    assert groups.code[groups.group_loinc == "2951-2"].tolist() == ["e", "f"]
    assert "Too few mapped codes" in result.stderr


@pytest.mark.usefixtures("vocabulary")
@pytest.mark.parametrize("shuffled", [False, True])
def test_the_models_are_compared_on_names_that_they_have_not_seen(cli, shuffled):
    """With the answers shuffled there is nothing to learn, so a good score could come only from a leak."""
    random, tests = np.random.default_rng(0), TESTS[(TESTS["median"] > 0) & TESTS.loinc.notna()].head(24)
    rows = pd.DataFrame(
        code(f"{n}{lab}", f"{it.name} {lab}", it.unit, it.median * random.lognormal(0, 0.03), it.sd / it.median)
        | {"loinc": it.loinc}
        for n, it in enumerate(tests.itertuples())
        for lab in ("north", "south", "east", "west", "annex", "clinic", "satellite", "central", "ward", "icu")
    )
    rows.assign(loinc=random.permutation(rows.loinc) if shuffled else rows.loinc).to_csv("in.csv", index=False)
    summary = cli("map-labs", "group", "--codes", "in.csv", "--plot", "curves.svg", "--json").json
    f1 = {row["model"]: row["f1"] for row in summary["pair_models"]}
    assert list(f1) == ["logistic regression", "SVM", "random forest", "omop-gram"]
    assert max(f1.values()) < 0.2 if shuffled else min(f1["random forest"], f1["omop-gram"]) > 0.8
    assert ET.parse("curves.svg").getroot().tag.endswith("svg")

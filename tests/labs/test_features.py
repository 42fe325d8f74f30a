"""Weights are bound to features by name, and the ranker that ships is accurate."""

import json
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from omop_gram.errors import InputError
from omop_gram.labs.catalogue import Catalogue, Vocabulary
from omop_gram.labs.codes import Site
from omop_gram.labs.linking.pairs import Pairs
from omop_gram.labs.ranking import features
from omop_gram.labs.ranking.fitted import SHIPPED, Fitted
from omop_gram.labs.ranking.knowledge import Knowledge, index_names
from omop_gram.labs.ranking.ranker import Ranker
from tests.labs.site import CONCEPT_IDS, NAMES, TESTS, code, first

FORMAT_1 = Path(__file__).with_name("fitted_format_1")  # Written by release 0.1.0.
LABELLED = TESTS.dropna(subset=["code", "loinc"])


@pytest.fixture(scope="module")
def ranker():
    """For the demo's codes: as they are, with names alone, without units, and without names."""
    fitted = Fitted.read()
    concepts = pd.DataFrame({"loinc": NAMES.keys(), "concept_name": NAMES.values(), "concept_id": CONCEPT_IDS.values()})
    names = index_names(Catalogue(Vocabulary(concepts)), fitted.popularity)
    rows = [
        code("", test.name * named, test.unit * measured, valued and test.median, test.sd / (test.median or 1))
        for named, measured, valued in ((1, 1, 1), (1, 0, 0), (1, 0, 1), (0, 1, 1))
        for test in LABELLED.fillna({"unit": "", "median": 0}).itertuples()
    ]
    codes = pd.DataFrame(rows).assign(code=list(map(str, range(len(rows)))))
    return Ranker(Knowledge(names, [fitted.reference], fitted.popularity), fitted, codes)


def accuracy(ranker):
    """The share of answers that come first, and the geometric mean of the answers' probabilities."""
    answers = ranker.knowledge.catalogue.find(pd.concat([LABELLED.loinc] * 4))
    ranked = ranker.rank(np.arange(len(answers)))
    right = ranked[ranked.concept == answers[ranked.row]].set_index("row").reindex(range(len(answers)))
    return (right["rank"] == 1).mean(), np.exp(np.log(right.probability.fillna(0).clip(0.001)).mean())


def is_accurate(ranker):
    top1, probability = accuracy(ranker)
    return top1 >= 0.89 and probability >= 0.68  # What ships has 0.91 and 0.70.


def test_the_shipped_ranker_is_accurate(ranker):
    assert is_accurate(ranker), accuracy(ranker)


@pytest.mark.parametrize(
    ("one", "other"), [("unit suits", "unit contradicts"), ("usual unit", "unusual unit"), ("closeness", "compared")]
)
def test_it_is_not_when_two_features_are_swapped(ranker, one, other, monkeypatch):
    swapped = [{one: other, other: one}.get(name, name) for name in features.RANKER]
    monkeypatch.setattr(features, "RANKER", swapped)
    assert not is_accurate(ranker)


def test_what_is_measured_is_what_is_named_and_its_order_does_not_matter(ranker):
    lists = ranker.evidence.gather(np.arange(5))
    assert sorted([*lists.measures, *lists.context, "none of these"]) == sorted(set(features.RANKER))
    assert sorted(ranker.mapped.pairs.measures(np.arange(2), np.arange(2))) == sorted(set(features.PAIRS))
    backwards = {part: dict(reversed(getattr(lists, part).items())) for part in ("measures", "context")}
    assert np.array_equal(replace(lists, **backwards).features(), lists.features())


def edited(edit):
    folder = Path(shutil.copytree(SHIPPED, "fitted"))
    weights = json.loads((folder / "weights.json").read_text())
    edit(weights)
    (folder / "weights.json").write_text(json.dumps(weights))
    return folder


def test_the_floor_is_missed_when_the_stored_weights_are_one_name_out(ranker, monkeypatch):
    def shift(weights):
        names = weights["ranker"]["features"]
        names.append(names.pop(0))

    monkeypatch.setattr(ranker, "network", Fitted.read(edited(shift)).ranker)
    assert not is_accurate(ranker)


@pytest.mark.parametrize("model", ["ranker", "pairs"])
def test_weights_are_found_by_name(model):
    def reverse(weights):
        for part in ("features", "direct", "inner"):
            weights[model][part].reverse()

    np.testing.assert_equal(vars(getattr(Fitted.read(edited(reverse)), model)), vars(getattr(Fitted.read(), model)))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda weights: weights["ranker"]["features"].append("colour"), r"other features .*\(colour\)"),
        (lambda weights: weights["pairs"]["features"].remove("trust"), r"other features .*\(trust\)"),
        (lambda weights: weights["ranker"]["direct"].pop(0), "no fitted lab mapping"),
        (lambda weights: weights.update(format_version=3), "newer"),
    ],
)
def test_weights_for_other_features_are_refused(edit, message):
    with pytest.raises(InputError, match=message):
        Fitted.read(edited(edit))


def test_a_file_of_format_1_keeps_its_meaning(tmp_path):
    """Each of its ranker's direct weights is a checksum of its feature's name. The probabilities are that release's."""
    Fitted.read(FORMAT_1).write(tmp_path)
    names = [name.replace("name cubed", "name squared") for name in features.RANKER]
    rows = [
        code("a", "Sodium", "mmol/L", 139, 0.02, specimen="serum"),
        code("b", "Sodium 2 plasma", "mmol/L", 137, 0.03, specimen="serum"),
        code("c", "Sodium 24h", "g", 60, specimen="urine"),
        code("d", "Glucose", "mg/dL"),
        code("7"),
    ]
    for fitted in (Fitted.read(FORMAT_1), Fitted.read(tmp_path)):
        assert fitted.ranker.direct[:, 0] == pytest.approx([zlib.crc32(name.encode()) % 1000 / 1000 for name in names])
        found = Pairs(Site(pd.DataFrame(rows))).probabilities(fitted.pairs, np.array([0, 0, 2, 3]), np.arange(1, 5))
        assert found == pytest.approx([0.7857, 0.6825, 0.6737, 0.5478], abs=1e-4)


@pytest.mark.usefixtures("vocabulary")
def test_the_command_reads_format_1(mapped):
    assert set(first(mapped([code("a", "Sodium", "mmol/L")], "--fitted", FORMAT_1))) == {"a"}

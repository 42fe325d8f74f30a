import numpy as np
import pytest

from omop_gram.gram.sequences import Sequences
from omop_gram.gram.settings import ModelSettings, named
from omop_gram.ragged import Ragged
from omop_gram.study.data.records import Meanings
from omop_gram.study.models.vocabulary import Coded, ModelVocabulary
from omop_gram.terminology.equivalents import equivalents

CODES = ["common", "new", "rare", "unplaced"]
HIERARCHY = {
    "common": ["kind", "chapter", "ROOT"],
    "rare": ["kind", "chapter", "ROOT"],
    "new": ["other", "chapter", "ROOT"],
}


def read(settings, codes=CODES, hierarchy=HIERARCHY, equivalents=None):
    """After training on twelve people with `common`, one of whom has `rare` too."""
    visits, none = Ragged.of([[0, 2], *[[0]] * 11]), np.zeros((12, 0))
    training = Coded(Sequences(visits, none, np.arange(12), np.ones(12, int), none), Meanings(CODES, HIERARCHY))
    vocabulary = ModelVocabulary.learn(training, settings, seed=0)
    found = vocabulary.read(Meanings(codes, hierarchy, equivalents or {}))
    return [" ".join(vocabulary.nodes[node] for node in found[code]) for code in range(len(codes))]


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("default", ["common kind chapter ROOT", "chapter ROOT", "kind chapter ROOT", "UNKNOWN"]),
        ("gram", ["common kind chapter ROOT", "chapter ROOT", "rare kind chapter ROOT", "UNKNOWN"]),
        ("rnn", ["common", "UNKNOWN", "rare", "UNKNOWN"]),
        ("simple-rollup", ["kind", "UNKNOWN", "kind", "UNKNOWN"]),
        ("rollup-rare", ["common", "UNKNOWN", "kind", "UNKNOWN"]),
    ],
)
def test_each_models_reading_of_codes(method, expected):
    assert read(named(method)) == expected


def test_random_ancestors_are_five_and_not_the_real_ones():
    codes = [f"code{number}" for number in range(20)]
    hierarchy, none = {code: [f"above {code}"] for code in codes}, np.zeros((1, 0))
    training = Coded(
        Sequences(Ragged.of([range(20)]), none, np.zeros(1, int), np.ones(1, int), none), Meanings(codes, hierarchy)
    )
    vocabulary = ModelVocabulary.learn(training, named("random-dag"), seed=0)
    lists = {code: [vocabulary.nodes[node] for node in nodes] for code, nodes in vocabulary.codes.items()}
    assert all(nodes[0] == code and len(set(nodes)) == 6 for code, nodes in lists.items())
    assert sum(f"above {code}" in nodes for code, nodes in lists.items()) < 12


def test_known_codes_keep_their_nodes_whatever_their_number_or_the_new_hierarchy():
    assert read(ModelSettings(), ["rare", "common"], {"common": ["elsewhere"]}) == [
        "kind chapter ROOT",
        "common kind chapter ROOT",
    ]


def test_a_code_without_an_embedding_is_read_as_its_equivalent_before_its_ancestors():
    others = {"common": ["rare"], "new": ["unplaced", "rare", "common"], "rare": ["common"], "unplaced": ["new"]}
    assert read(ModelSettings(), equivalents=others) == [*["common kind chapter ROOT"] * 3, "UNKNOWN"]


def test_equivalents_run_both_ways_and_reach_newer_codes_and_headings():
    assert equivalents("ICD10CM", "I48.91") == ["ICD9CM:427.31", "ICD9CM:427.3", "ICD9CM:427"]
    assert "ICD10CM:I48.91" in equivalents("ICD9CM", "427.31")
    assert equivalents("ICD10CM", "N18.31")[0] == "ICD9CM:585.3"  # of 2020, later than the mappings

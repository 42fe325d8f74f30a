"""A relative's disease, and one that was suspected or ruled out, is not the patient's."""

import pytest

from tests.extraction.test_diagnoses import concept, condition, extracted, omop


def named(concept_id, name, vocabulary="SNOMED"):
    return concept(concept_id, vocabulary, str(concept_id)) | {"concept_name": name}


def observation(text, concept_id=0, **more):
    row = {"person_id": 1, "visit_occurrence_id": 9, "observation_date": "2014-01-01"}
    return row | {"observation_source_value": text, "observation_concept_id": concept_id, **more}


def with_status(text, status="", concept_id=0):
    return condition(text) | {"condition_status_source_value": status, "condition_status_concept_id": concept_id}


def test_observations_that_say_so_are_left_out_and_codes_that_mean_it_stay(dsn):
    observations = [
        observation("I50.1", 4167217),
        observation("I50.2", 50),  # By its ancestor.
        observation("I50.3", 51),  # By its name.
        observation("I50.4", qualifier_source_value="Mother"),
        observation("x", 4219847, observation_source_concept_id=60),
        observation("I50.8", qualifier_concept_id=52),
        observation("I21.0", value_as_concept_id=4188540),
        observation("I21.1", 4051255),
        observation("Z82.49", 4051255),  # No family history of it.
        observation("Z95.1", 4167217),  # A relative's bypass.
        observation("Z82.4", 4167217),
        observation("Z03.89", 4219847),
        observation("I25.2", 53),
    ]
    names = {50: "Herzschwäche der Eltern", 51: "FH: Cardiac disorder", 52: "Possible", 53: "History of event"}
    codes, reasons = omop(
        dsn,
        [condition("E11.9")],
        observation=[row | {"observation_id": number} for number, row in enumerate(observations)],
        concept=[*(named(*each) for each in names.items()), concept(60, "ICD10CM", "I50.9")],
        concept_ancestor=[{"ancestor_concept_id": 4167217, "descendant_concept_id": 50}],
    )
    assert [code for *_, code in codes] == ["E11.9", "I25.2", "Z03.89", "Z82.4"]
    assert reasons == {"ICD10CM": 4, "family history": 5, "suspected": 2, "ruled out": 3}


def test_a_conditions_status_and_concept_are_heard(dsn):
    kept = ["Final", "Admitting", "A", "P", "No", "Not present on admission", "History of", "Resolved", "Confirmed"]
    left_out = {
        "family history": ["Family History", "FAM_HX"],
        "suspected": ["R/O", "Rule out", "Possible diagnosis of", "provisional", "unconfirmed", "Verdacht auf", "?"],
        "ruled out": ["Ruled-out", "refuted", "Ausgeschlossen"],
        "entered in error": ["entered-in-error"],
    }
    conditions = [
        *(with_status("I10", status) for status in kept),
        *(with_status("I50.9", status) for statuses in left_out.values() for status in statuses),
        with_status("I50.9", concept_id=32899),
        with_status("I50.9", concept_id=70),
        condition("I50.9", concept=71),
        condition("suspected CHF", concept=73),
        condition("E78.01", concept=72),
        with_status("Z82.49", "Family history"),
        with_status("", "Family history") | {"condition_concept_id": 71},
    ]
    names = {70: "Ruled out", 71: "Family history of heart failure", 72: "Familial hypercholesterolemia", 73: "CHF"}
    codes, reasons = omop(dsn, conditions, concept=[named(*each) for each in names.items()])
    assert [code for *_, code in codes] == ["E78.01", "I10", "Z82.49", "71"]
    left = {"family history": 3, "suspected": 9, "ruled out": 4, "entered in error": 1}
    assert reasons == {"ICD10CM": 11, "SNOMED": 1, **left}


@pytest.mark.parametrize("form", ["status", "{}{}", "{} {}", "{}{}L", "{}* R{}"])
def test_germanys_certainty_letters(duckdb_dsn, form):
    letters = {"I50.9": "V", "I50.14": "A", "I10.90": "G", "I21.0": "Z"}
    conditions = [
        with_status(code, letter) if form == "status" else condition(form.format(code, letter))
        for code, letter in letters.items()
    ]
    codes, reasons = omop(duckdb_dsn, conditions)
    assert [code for *_, code in codes] == ["I10.90", "I21.0"]
    assert reasons == {"ICD10CM": 2, "suspected": 1, "ruled out": 1}


def test_a_certainty_letter_holds_beside_a_source_concept(duckdb_dsn):
    conditions = [condition("I50.9A", source=1), condition("I10.90", source=2)]
    codes, _ = omop(duckdb_dsn, conditions, concept=[concept(1, "ICD10GM", "I50.9"), concept(2, "ICD10GM", "I10.90")])
    assert codes == [(9, "ICD10CM", "I10.90")]


def test_an_i2b2_modifier_holds_for_every_row_of_its_fact(dsn):
    def fact(code, modifier="@", value="", instance=1):
        row = {"patient_num": 1, "encounter_num": 9, "start_date": "2014-01-01", "instance_num": instance}
        return row | {"concept_cd": code, "modifier_cd": modifier, "tval_char": value}

    facts = [
        *(fact("ICD10:I50.1", modifier) for modifier in ("@", "DX:PRIMARY", "MOD:17")),
        fact("ICD10:I50.2", "DX:RULED_OUT"),
        fact("ICD10:I50.3", "SICHERHEIT", "V"),
        fact("ICD10:I50.4", "DIAG:A"),
        fact("ICD10:I50.9 V"),
        fact("OURS:1"),
        fact("ICD10:I10", "SICHERHEIT", "G"),
        fact("ICD10:I10", "DIAG:V", instance=2),
        fact("ICD10:I11.9", "TYPE:A"),  # Admitting.
        fact("ICD10:I12.9", "MOD:17", "N"),
        fact("ICD10:Z82.4", "MOD:17"),
    ]
    paths = [("\\Dx\\HF\\", "ICD10:I50", "Heart failure"), ("\\Dx\\HF\\1\\", "OURS:1", "Family history of CHF")]
    tables = {
        "patient_dimension": [{"patient_num": 1}],
        "visit_dimension": [{"patient_num": 1, "encounter_num": 9, "start_date": "2014-01-01"}],
        "observation_fact": facts,
        "modifier_dimension": [{"modifier_path": "\\FH\\", "modifier_cd": "MOD:17", "name_char": "Family history"}],
        "concept_dimension": [{"concept_path": p, "concept_cd": code, "name_char": name} for p, code, name in paths],
    }
    codes, reasons = extracted(dsn, tables)
    assert [code for *_, code in codes] == ["I10", "I11.9", "I12.9", "Z82.4"]
    assert reasons == {"ICD10CM": 4, "family history": 4, "suspected": 3, "ruled out": 2}

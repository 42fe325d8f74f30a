"""Awkward lab results in both layouts, and their aggregates worked out in plain Python."""

import math
import random
import statistics
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from itertools import permutations

import pandas as pd
import pytest

EQUALS, LESS, GREATER = 4172703, 4171756, 4172704
SENTINELS = (9999999, 99999, 999999.9, -999, -9999, -9999999)
PERCENTS = (10, 20, 25, 30, 40, 50, 60, 70, 75, 80, 90)

_DRAW = {
    ("K", "mmol/L"): lambda rng: round(rng.gauss(4.2, 0.5), 1),
    ("K", ""): lambda rng: round(rng.gauss(4.2, 0.5), 1),
    ("k", "mmol/L"): lambda rng: round(rng.gauss(40, 5)),
    ("PLT", "G/L"): lambda rng: round(rng.gauss(250, 60)),
    ("PLT", "g/L"): lambda rng: round(rng.gauss(40, 4)),
    ("NA", "mmol/L"): lambda rng: round(rng.gauss(140, 3)) * (1000 if rng.random() < 0.02 else 1),
    ("007", "µmol/L"): lambda rng: rng.lognormvariate(0, 1.5),
    ("BE 'x' \"y\", \\z", "%"): lambda rng: round(rng.gauss(-1, 4), 1),
    ("constant", "1"): lambda rng: 0.1 if rng.random() < 0.98 else 7,
    ("far from zero", "1"): lambda rng: 1e8 + rng.random(),
    ("tiny", "mol/L"): lambda rng: rng.lognormvariate(-25, 1),
}


def measurements(seed, n=3000, sentinels=True):
    rng = random.Random(seed)
    tests = [*rng.choices(list(_DRAW), k=n // 2), *[("K", "mmol/L")] * (n // 2)]
    drawn = [(*test, _DRAW[test](rng)) for test in tests]
    drawn += [("once", "", 5), ("twice", "", 1), ("twice", "", 2)]
    rows = []
    for number, (code, unit, value) in enumerate(drawn):
        person = rng.choice([-(2**62), 2**53, 0]) + rng.randrange(30)
        day = datetime(2020, 1, 1) + timedelta(days=rng.randrange(3))
        time = timedelta(seconds=0 if code == "PLT" else rng.choice([0, 28799, 28800, 71999, 72000]))
        fate = rng.random() if number < n else 1
        rows.append(
            {
                "measurement_id": number,
                "person_id": person,
                "visit_occurrence_id": rng.choice([None, person, person + 100, 7]),
                "measurement_date": day.date(),
                "measurement_datetime": day + time,
                "measurement_source_value": code,
                "unit_source_value": unit,
                "value_as_number": None
                if fate < 0.06
                else rng.choice(SENTINELS)
                if fate < 0.08 and sentinels
                else value,
                "value_source_value": "haemolysed" if fate < 0.03 else None,
                "operator_concept_id": rng.choice([LESS, GREATER] if 0.1 < fate < 0.15 else [None, 0, EQUALS]),
                "range_low": rng.choice([3.5, 3.5, 3.5, 3.0, None]),
                "range_high": rng.choice([5.0, 5.0, 5.0, None]),
            }
        )
    return rows


CONCEPTS = [
    {"concept_id": 100 + n, "domain_id": "Unit", "vocabulary_id": "UCUM", "concept_code": unit}
    for n, unit in enumerate(sorted({unit for _, unit in _DRAW} - {""}))
] + [{"concept_id": 2_000_000_001, "domain_id": "Measurement", "vocabulary_id": "Site", "concept_code": "PLT"}]


def as_other_etls_store(rows, seed):
    """The same results, with each code, unit, time and bound moved at random to another place that may hold it."""
    rng, ids = random.Random(seed), {concept["concept_code"]: concept["concept_id"] for concept in CONCEPTS}
    for row in map(dict, rows):
        row["measurement_source_concept_id"] = ids["PLT"] if row["measurement_source_value"] == "PLT" else 0
        if row["measurement_source_concept_id"] and rng.random() < 0.5:
            row["measurement_source_value"] = None
        row["unit_concept_id"] = rng.choice([0, None, ids["%"]]) if row["unit_source_value"] else 0
        if rng.random() < 0.5:
            row["unit_concept_id"] = ids.get(row["unit_source_value"])
            row["unit_source_value"] = rng.choice([None, "@"])
        if rng.random() < 0.5:
            form = rng.choice(["%H:%M:%S", "%H%M%S", "%I:%M:%S %p", "%Y-%m-%dT%H:%M:%S.000"])
            row["measurement_time"] = row["measurement_datetime"].strftime(form)
            row["measurement_datetime"] = rng.choice([None, row["measurement_date"]])
        if kind(row) == "censored" and rng.random() < 0.5:
            row["value_source_value"] = f"{rng.choice(['<', '>=', '≤ '])}{row['value_as_number']}"
            row["operator_concept_id"] = rng.choice([None, 0, EQUALS])
        yield row


def as_facts_with_units_in_terms(rows, seed):
    """i2b2's tables, where a fact may leave out the unit that its code's term has."""
    rng, usual = random.Random(seed), {"LAB:PLT": "G/L", "LAB:007": "µmol/L", "LAB:NA": "mmol/L"}
    facts = [
        fact | {"units_cd": rng.choice([None, "@", fact["units_cd"]])}
        if fact["units_cd"] == usual.get(fact["concept_cd"], "")
        else fact
        for fact in as_facts(rows)
    ]
    terms = [
        {"c_hlevel": 1, "c_fullname": code, "c_basecode": code, "c_metadataxml": f"<NormalUnits>{unit}</NormalUnits>"}
        for code, unit in usual.items()
    ]
    return {"observation_fact": facts, "table_access": [{"c_table_cd": "L", "c_table_name": "labs"}], "labs": terms}


def as_facts(rows):
    """The same results in i2b2, each with a modifier row. i2b2 keeps flags in place of ranges."""
    facts = []
    for row in rows:
        value, text = row["value_as_number"], row["value_source_value"]
        fact = {
            "encounter_num": row["visit_occurrence_id"],
            "patient_num": row["person_id"],
            "concept_cd": "LAB:" + row["measurement_source_value"],
            "start_date": row["measurement_datetime"],
            "modifier_cd": "@",
            "instance_num": row["measurement_id"],
            "valtype_cd": "T" if text else "N",
            "tval_char": text or {LESS: "L", GREATER: "GE"}.get(row["operator_concept_id"], "E"),
            "nval_num": value,
            "valueflag_cd": "L" if _is_below(row) else "H" if _is_above(row) else None,
            "units_cd": row["unit_source_value"],
        }
        if value is None and not text:
            fact["tval_char"] = None
        facts += [fact, fact | {"modifier_cd": "VOLUME", "nval_num": 3}]
    return facts


def kind(row):
    if row["value_as_number"] is None:
        return "text" if row["value_source_value"] else "no value"
    if row["operator_concept_id"] in (LESS, GREATER):
        return "censored"
    return "sentinel" if row["value_as_number"] in SENTINELS else "exact"


def aggregates(rows):
    by_test = defaultdict(list)
    for row in rows:
        by_test[_test(row)].append(row)
    return {test: _aggregate(its_rows) for test, its_rows in by_test.items()}


def panels(rows):
    """For each ordered pair of tests, how often they were drawn together, and that as a share of the first's draws."""
    draws = defaultdict(set)
    for row in rows:
        draws[row["person_id"], row["measurement_datetime"]].add(_test(row))
    alone = Counter(test for draw in draws.values() for test in draw)
    together = Counter(pair for draw in draws.values() for pair in permutations(draw, 2))
    return {(*a, *b): (n, pytest.approx(n / alone[a])) for (a, b), n in together.items()}


def assert_aggregates(found, expected, prefix=""):
    found = {(row["code"].removeprefix(prefix), row["unit"]): row for row in found.to_dict("records")}
    assert found.keys() == expected.keys()
    for test, figures in expected.items():
        for name, figure in figures.items():
            got = found[test][name]
            if figure is None:
                assert pd.isna(got), (test, name)
            elif isinstance(figure, list):
                assert list(got) == pytest.approx(figure, rel=1e-9, abs=1e-30), (test, name)
            else:
                assert got == pytest.approx(figure, rel=1e-6, abs=1e-30), (test, name)


def assert_panels(found, expected, prefix=""):
    assert expected
    assert expected == {
        (row.code.removeprefix(prefix), row.unit, row.other_code.removeprefix(prefix), row.other_unit): (
            row.n_together,
            row.share,
        )
        for row in found.itertuples()
    }


def _test(row):
    return row["measurement_source_value"], row["unit_source_value"]


def _is_below(row):
    return None not in (row["value_as_number"], row["range_low"]) and row["value_as_number"] < row["range_low"]


def _is_above(row):
    return None not in (row["value_as_number"], row["range_high"]) and row["value_as_number"] > row["range_high"]


def _percentile(ordered, percent):
    place = percent / 100 * (len(ordered) - 1)
    lower, upper = ordered[math.floor(place)], ordered[math.ceil(place)]
    return lower + (upper - lower) * (place % 1)


def _aggregate(rows):
    kinds = Counter(map(kind, rows))
    exact = [row for row in rows if kind(row) == "exact"]
    values = sorted(float(row["value_as_number"]) for row in exact)
    low, high = _percentile(values, 5), _percentile(values, 95)
    kept = [value for value in values if low - 3 * (high - low) <= value <= high + 3 * (high - low)]
    width = kept[-1] - kept[0]
    bins = Counter(min(1023, math.floor(1024 * (value - kept[0]) / width)) if width else 0 for value in kept)
    times = [row["measurement_datetime"].time() for row in exact]
    hours = [time.hour for time in times if time != datetime.min.time()]
    return {
        "n_rows": len(rows),
        "n_results": len(exact),
        "n_censored": kinds["censored"],
        "n_text": kinds["text"],
        "n_sentinels": kinds["sentinel"],
        "n_outliers": len(values) - len(kept),
        "n_patients": len({row["person_id"] for row in exact}),
        "n_visits": len({row["visit_occurrence_id"] for row in exact} - {None}),
        "n_day": sum(8 <= hour < 20 for hour in hours) if hours else None,
        "n_night": sum(not 8 <= hour < 20 for hour in hours) if hours else None,
        "n_below": sum(map(_is_below, exact)),
        "n_above": sum(map(_is_above, exact)),
        "mean": statistics.fmean(kept),
        "sd": statistics.stdev(kept) if len(kept) > 1 else None,
        "minimum": kept[0],
        "maximum": kept[-1],
        "quantiles": [_percentile(kept, percent) for percent in PERCENTS],
        "bins": list(bins),
        "bin_counts": list(bins.values()),
    } | {f"p{percent}": _percentile(kept, percent) for percent in PERCENTS}

"""Generated lab results as Parquet: panels of tests, drawn from patients in no order."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SHAPES = ("usual", "never-repeating", "one-code")
PANEL, ROWS_A_PATIENT, VISITS_A_PATIENT, ROWS_A_FILE = 8, 200, 10, 2_000_000
UNITS = pa.array(["mmol/L", "mg/dL", "g/L", "U/L", "%", "10*9/L", "umol/L", None])
LESS_THAN = 4171756


def write(folder: Path, rows: int, codes: int, shape: str) -> None:
    folder.mkdir(parents=True)
    for start in range(0, rows, ROWS_A_FILE):
        part = _measurements(start, min(ROWS_A_FILE, rows - start), max(rows // ROWS_A_PATIENT, 1), codes, shape)
        pq.write_table(part, folder / f"part-{start:010}.parquet", row_group_size=250_000)


def _measurements(start: int, rows: int, patients: int, codes: int, shape: str) -> pa.Table:
    of_code, rng = np.random.default_rng(0), np.random.default_rng([1, start])
    median, spread = of_code.lognormal(2, 2, codes), of_code.uniform(0.05, 0.8, codes)
    scale = 10 ** (2 - np.floor(np.log10(median)))  # Analysers report about three digits.
    unit = of_code.integers(len(UNITS), size=codes)

    draw = np.arange(rows) // PANEL
    draws = draw[-1] + 1
    frequency = 1 / np.arange(1, codes // PANEL + 1)
    code = rng.choice(len(frequency), draws, p=frequency / frequency.sum())[draw] * PANEL + np.arange(rows) % PANEL
    if shape == "one-code":
        code[rng.random(rows) < 0.5] = 0
    visit = rng.integers(patients * VISITS_A_PATIENT, size=draws)
    seconds = (visit * 7919 % 3650 * 86400 + rng.integers(3 * 86400, size=draws))[draw]
    taken_at = pa.array(np.datetime64("2010-01-01", "us") + seconds.astype("timedelta64[s]"))

    def reported(values: np.ndarray) -> np.ndarray:
        return np.round(values * scale[code]) / scale[code]

    fate = rng.random(rows)
    value = median[code] * np.exp(spread[code] * rng.standard_normal(rows)) * np.where(fate > 0.999, 1000, 1)
    return pa.table(
        {
            "measurement_id": np.arange(start, start + rows),
            "person_id": visit[draw] // VISITS_A_PATIENT,
            "measurement_concept_id": np.where(code % 3 == 0, 3_000_000 + code, 0),
            "measurement_date": taken_at.cast(pa.date32()),
            "measurement_datetime": taken_at,
            "operator_concept_id": pa.array(np.full(rows, LESS_THAN), mask=(fate < 0.05) | (fate > 0.07)),
            "value_as_number": pa.array(value if shape == "never-repeating" else reported(value), mask=fate < 0.05),
            "range_low": reported(median[code] * np.exp(-spread[code])),
            "range_high": reported(median[code] * np.exp(spread[code])),
            "visit_occurrence_id": visit[draw],
            "measurement_source_value": pa.array([f"LAB{number:06}" for number in range(codes)]).take(code),
            "unit_source_value": UNITS.take(unit[code]),
            "value_source_value": pa.array(["haemolysed"]).take(pa.array(np.zeros(rows, int), mask=fate > 0.04)),
        }
    )

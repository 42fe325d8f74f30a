"""Random applies, changes, undos, reloads and rebuilds, beside a model that is a list of dictionaries."""

import random

import pytest

from tests.writeback.site import (
    BLOOD_POTASSIUM,
    GLUCOSE_MASS,
    GLUCOSE_MOLES,
    POTASSIUM,
    SODIUM,
    review,
    row,
)

KEYS = [("K", ""), ("K", "mmol/L"), ("NA", ""), ("GLU", ""), ("GLU", "mg/dL"), ("GLU", "mmol/L")]
TARGETS = [POTASSIUM, SODIUM, GLUCOSE_MASS, GLUCOSE_MOLES, 0]
# Code, unit and stored concept of the site's measurements. The seventh is of another system.
RESULTS = [
    ("K", "mmol/L", 0),
    ("K", "none", None),
    ("NA", "mmol/L", 0),
    ("GLU", "mg/dL", 0),
    ("GLU", "mmol/L", 0),
    ("00123", "mg/dL", 0),
    ("other K", "mmol/L", BLOOD_POTASSIUM),
    ("NA", "mmol/L", POTASSIUM),
]


class Model:
    def __init__(self):
        self.runs = {}  # By run id: the targets that it changed, and the results that it backfilled.

    @property
    def targets(self):
        return {key: target for changed, _ in self.runs.values() for key, target in changed.items()}

    def target(self, code, unit):
        return self.targets.get((code, unit), self.targets.get((code, "")))

    def view(self):
        return [self.target(code, unit) or stored for code, unit, stored in RESULTS]

    def measurements(self):
        filled = {position for _, positions in self.runs.values() for position in positions}
        return [shown if n in filled else RESULTS[n][2] for n, shown in enumerate(self.view())]

    def apply(self, run_id, file, backfill):
        changed, filled = {key: it for key, it in file.items() if self.targets.get(key) != it}, set()
        for key, target in self.targets.items():
            if key not in file and changed.get((key[0], ""), target) != target:
                changed[key] = changed[key[0], ""]
        self.runs[run_id] = changed, filled
        if backfill:
            filled |= {n for n, held in enumerate(self.measurements()) if not held and self.view()[n]}
        if not changed and not filled:
            del self.runs[run_id]


@pytest.mark.parametrize("seed", range(2))
def test_random_histories_agree_with_the_model(site, seed):
    choose, model, ids = random.Random(f"{seed} {site.is_postgres}"), Model(), {}
    untouched = site.snapshot()
    for _ in range(16):
        action = choose.choice(["apply", "apply", "apply", "undo", "reload", "rebuild"]) if model.runs else "apply"
        if action == "apply":
            file = {key: choose.choice(TARGETS) for key in choose.sample(KEYS, choose.randint(1, 3))}
            backfill = choose.random() < 0.3
            rows = [row(code, target, unit, sourceName=f"{code} {unit}") for (code, unit), target in file.items()]
            chosen = choose.choice([None, None, "LAB", "OTHER LAB"])
            # Choosing another source vocabulary would be a change that the model does not know.
            chosen = chosen if not model.targets else None
            applied = site.counted("apply", review(*rows), backfill=backfill, source_vocabulary_id=chosen)
            model.apply(applied.run_id, file, backfill)
        elif action == "undo":
            run_id = choose.choice([None, *model.runs])
            site.counted("undo", run_id)
            del model.runs[run_id or max(model.runs)]
        elif action == "rebuild":
            site.rebuild("measurement")
            site.call("replay")
        else:
            site.reload()
            site.call("replay")

        local = site.sql("SELECT concept_name, concept_code, concept_id FROM concept WHERE vocabulary_id = 'omop-gram'")
        maps = site.maps()
        assert {name: maps[code] for name, code, _ in local if code in maps} == {
            f"{code} {unit}".strip(): target for (code, unit), target in model.targets.items() if target
        }
        assert all(ids.setdefault(name, local_id) == local_id for name, _, local_id in local)
        assert len(set(ids.values())) == len(ids)
        assert site.concepts("measurement") == model.measurements()
        assert not ids or site.concepts() == model.view()
        assert all(maps.get(code) in (None, model.target(code, unit)) for code, unit, _ in RESULTS if unit != "none")
        now = site.snapshot()
        assert not any(untouched[table] - now[table] for table in untouched if table != "measurement")

    for _ in model.runs:
        site.call("undo")
    assert site.snapshot() == untouched

"""Lab mapping through the command, with all that ships refitted without the site being scored.

accuracy: each site beside a name matcher and Usagi's recorded figures. variants: each kind of evidence left out.
pairs: the pair models. audit: planted faults. speed [CODES...]: a cold start. Without a case: all but speed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import omop_gram
from benchmarks import DATA
from benchmarks.baselines import name_matcher
from benchmarks.fit_mapping import public_sets
from benchmarks.scorer import Scorer, read
from omop_gram.labs.codes import lots, read_codes
from omop_gram.labs.fitting.public_sets import SITES
from omop_gram.labs.fitting.training import VALUES, Fitter, hidden
from omop_gram.labs.ranking.fitted import Fitted
from omop_gram.labs.values import DECILES

Case = Iterator[dict[str, Any]]
LOINC = DATA / "loinc/Loinc.csv.gz"
SETS = ("mimic4", "amsterdam", "finngen_partly_mapped")
# Usagi 1.4.3's top-1 and top-5 on the same files, and its seconds on two cores. Recorded, not measured here.
USAGI = {"mimic4": (0.17, 0.49), "amsterdam": (0.16, 0.42), "finngen_partly_mapped": (0.05, 0.19)}
USAGI_SECONDS = (33, 0.054)
HIDDEN = {"no names": ["name", "specimen"], "no units": ["unit"], "no values": VALUES, "no specimen": ["specimen"]}


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.fitted, self.warehouse = cache(self._fitted), cache(self._warehouse)
        self.scorer, self._fitter = Scorer(read(LOINC)), cache(lambda: Fitter(public_sets()))

    def _fitted(self, site: str) -> Path:
        self._fitter().fit([other for other in SITES if other != site]).write(self.folder / site)
        return self.folder / site

    def _warehouse(self, *, synonyms: bool = True) -> str:
        dsn = f"duckdb:///{self.folder}/vocabulary_{synonyms}.duckdb"
        with omop_gram.connect(dsn) as warehouse:
            omop_gram.load(
                warehouse, *(path for path in (DATA / "vocabulary").iterdir() if synonyms or "SYNONYM" not in path.name)
            )
        return dsn

    def command(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        """Runs map-labs in a new process; its summary, and what it took."""
        options = {"dsn": self.warehouse(), "loinc": LOINC} | options
        if isinstance(codes := options.get("codes"), pd.DataFrame):
            codes.to_csv(self.folder / "codes.csv", index=False)
            options["codes"] = self.folder / "codes.csv"
        flags = [f"--{name}={value}" for name, value in options.items() if value]
        started = time.perf_counter()
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "omop_gram", "map-labs", *arguments, "--json", *flags], stdout=out, stderr=log
            )
            _, status, used = os.wait4(process.pid, 0)
            out.seek(0), log.seek(0)
            if status:
                raise SystemExit(log.read())
            cost = {
                "seconds": time.perf_counter() - started,
                "cpu_seconds": used.ru_utime + used.ru_stime,
                "peak_gb": used.ru_maxrss / 2**20,
            }
            return json.load(out) | {"cost": {name: round(value, 2) for name, value in cost.items()}}

    def scored(self, name: str, hide: list[str] | None = None, **options: Any) -> dict[str, Any]:
        codes, answers = read_codes(DATA / f"labs/{name}.csv"), read(DATA / f"labs/{name}.answers.csv")
        shown = hidden(codes, hide or [])
        if hide:  # Every row gets a key of its own, since hiding a unit makes twins.
            shown["code"] = np.arange(len(codes)).astype(str)
            answers = answers.merge(codes[["code", "unit"]].assign(key=shown.code, shown=shown.unit))
            answers = pd.DataFrame({"code": answers.key, "unit": answers.shown, "loinc": answers.loinc})
        options = {"fitted": self.fitted(name.partition("_")[0])} | options
        self.command(codes=shown, candidates=self.folder / "candidates.csv", **options)
        candidates = read(self.folder / "candidates.csv")
        first = answers.merge(
            candidates.query("rank == '1'").assign(code=lambda rows: rows.code.str.lstrip("'")), on=["code", "unit"]
        )
        gap = (first.loinc_x == first.loinc_y) - first.probability.astype(float)
        miss = gap.groupby(first.probability.astype(float) // 0.2).sum().abs().sum() / len(first)
        # Development read lists of errors only for the other half.
        unread = (
            self.scorer.score(candidates, answers[(lots(answers.code) * 1000).round() % 2 == 1]) if not hide else None
        )
        return self.scorer.score(candidates, answers) | {
            "calibration_error": round(miss, 3),
            "unread_half": unread,
        }


def accuracy(bench: Bench, sets: list[str]) -> Case:
    for name in sets or (*SETS, "finngen"):
        matched = name_matcher.candidates(read(DATA / f"labs/{name}.csv"), read(LOINC))
        baseline = bench.scorer.score(matched, read(DATA / f"labs/{name}.answers.csv"))
        yield {"set": name, **bench.scored(name), "name_matcher": baseline, "usagi_top1_top5_recorded": USAGI.get(name)}


def variants(bench: Bench, sets: list[str]) -> Case:
    for name in sets or SETS:
        fitted = Fitted.read(bench.fitted(name.partition("_")[0]))
        unpopular = fitted.popularity.assign(listed=0.0, network=0.0)
        replace(fitted, popularity=unpopular, reference=fitted.reference.assign(frequency=0.0)).write(
            bench.folder / "flat"
        )
        options: dict[str, dict[str, Any]] = {
            "no --loinc": {"loinc": None},
            "no synonyms": {"dsn": bench.warehouse(synonyms=False)},
            "no commonness, no --loinc": {"fitted": bench.folder / "flat", "loinc": None},
            **{
                variant: {"hide": columns}
                for variant, columns in HIDDEN.items()
                if columns != ["specimen"] or name == "mimic4"
            },
        }
        for variant, chosen in options.items():
            yield {"set": name, "variant": variant, **bench.scored(name, **chosen), "unread_half": None}
    if not sets or "mimic4" in sets:
        yield from _panels(bench)


def _panels(bench: Bench) -> Case:
    """The MIMIC-IV demo has co-occurrence. Given as a file, the same aggregates lack it."""
    dsn, dictionary = f"duckdb:///{bench.folder}/mimic4.duckdb", read(DATA / "labs/mimic4_dictionary.csv")
    with omop_gram.connect(dsn) as warehouse:
        omop_gram.load(warehouse, DATA / "vocabulary", DATA / "omop/mimic4_demo")
    for variant, hide in {"everything": [], "no specimen": ["specimen"], "no names": ["name", "specimen"]}.items():
        dictionary.assign(**dict.fromkeys(hide, "")).to_csv(bench.folder / "dictionary.csv", index=False)
        with omop_gram.connect(dsn) as warehouse:
            codes = omop_gram.extract(warehouse, only="labs", dictionary=bench.folder / "dictionary.csv").lab_aggregate
        for panels, given in (("with", None), ("without", codes.drop(columns=["quantiles", "bins", "bin_counts"]))):
            bench.command(
                dsn=dsn, codes=given, fitted=bench.fitted("mimic4"), candidates=bench.folder / "candidates.csv"
            )
            score = bench.scorer.score(read(bench.folder / "candidates.csv"), read(DATA / "labs/mimic4.answers.csv"))
            yield {"set": "omop/mimic4_demo", "variant": f"{variant}, {panels} panels", **score}


def pairs(bench: Bench, _: list[str]) -> Case:
    summary = bench.command("group", codes=public_sets().labelled("finngen"), fitted=bench.fitted("finngen"))
    for row in summary["pair_models"]:
        figures = row | {"blocking_recall": summary["blocking_recall"]}
        yield {"set": "finngen"} | {
            name: round(value, 3) if name != "model" else value for name, value in figures.items()
        }


def planted(site: str, share: float = 0.05) -> pd.DataFrame:
    """The site's mapped codes. Some get the mass code for the molar one or the reverse, some another analyte's."""
    random, table = np.random.default_rng(0), public_sets().catalogue.table
    codes = (
        public_sets()
        .labelled(site)
        .query("loinc != ''")
        .reset_index(drop=True)
        .assign(fault="", answer=lambda rows: rows.loinc)
    )
    table = (
        table[table.method == ""]
        .set_index("loinc")
        .combine_first(table[table.loinc.isin(codes.loinc)].set_index("loinc"))
    )
    twins = {"mass concentration": "molar concentration", "molar concentration": "mass concentration"}
    used = table.loc[codes.loinc.unique()]
    for fault in ("mass or molar", "analyte"):
        for row in random.permutation(codes.index[codes.fault == ""]):
            own = table.loc[codes.loinc[row]]
            if fault == "analyte":  # Same property and specimen, so that the unit does not give it away.
                options = used[
                    (used.property == own.property) & (used.site == own.site) & (used.analyte != own.analyte)
                ]
            else:
                options = table[table.analyte == own.analyte].query(
                    "system == @own.system and challenge == @own.challenge"
                )
                options = options[options.property == twins.get(own.property)]
            if len(options):
                codes.loc[row, ["loinc", "fault"]] = random.choice(options.index), fault
            if (codes.fault == fault).sum() >= max(share * len(codes), 15):
                break
    return codes


def audit(bench: Bench, sites: list[str]) -> Case:
    for site in sites or SITES:
        codes = planted(site)
        summary = bench.command("audit", codes=codes.drop(columns=["fault", "answer"]), fitted=bench.fitted(site))
        codes = codes.merge(pd.DataFrame(summary["findings"]), how="left", on=["code", "unit"])
        flagged, swapped = codes.problem.notna(), codes.fault != ""
        shares = flagged.groupby(codes.fault.replace("", "right mappings")).mean().round(3).to_dict()
        repaired = (codes.better_loinc == codes.answer)[flagged & swapped].mean()
        yield {
            "set": site,
            "planted": int(swapped.sum()),
            "flagged": shares,
            "better_code_is_the_answer": round(repaired, 3),
        }


def speed(bench: Bench, sizes: list[str]) -> Case:
    """The public sites' codes again and again, each copy with another word in its name and other values."""
    random = np.random.default_rng(0)
    real = pd.concat([public_sets().labelled(site) for site in SITES]).assign(loinc="")
    for size in map(int, sizes or ["5000", "17000", "170000"]):
        codes = real.iloc[random.permutation(size) % len(real)].reset_index(drop=True)
        extra = ["".join(letters) for letters in random.choice(list("abcdefghijklmnoprstuv"), (size, 4))]
        codes["name"] = codes.name.where(codes.index < len(real), codes.name + " " + extra)
        codes[DECILES] = codes[DECILES].mul(random.lognormal(0, 0.03, size), axis="index")
        cost = bench.command(codes=codes.assign(code=codes.index), candidates=bench.folder / "candidates.csv")["cost"]
        yield {"codes": size, **cost, "usagi_seconds_recorded": round(USAGI_SECONDS[0] + USAGI_SECONDS[1] * size)}


def main(arguments: list[str]) -> None:
    cases = {case.__name__: case for case in (accuracy, variants, pairs, audit, speed)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks mapping", description=__doc__)
    parser.add_argument("case", nargs="?", choices=cases)
    parser.add_argument("only", nargs="*", help="Sets, or numbers of codes.")
    chosen = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        for case in [chosen.case] if chosen.case else ["accuracy", "variants", "pairs", "audit"]:
            for line in cases[case](bench, chosen.only):
                print(
                    json.dumps({"case": case} | {name: value for name, value in line.items() if value is not None}),
                    flush=True,
                )

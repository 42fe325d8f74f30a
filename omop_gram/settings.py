"""Where the warehouse is. An argument beats `OMOP_GRAM_<NAME>`, which beats `omop-gram.toml`."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from omop_gram.encoding import code_page, decode
from omop_gram.errors import InputError

FILE = Path("omop-gram.toml")
RUN_STAGES = ("replay", "extract", "map-labs", "predict-hf", "predict", "report")
# results: writes only our tables. cdm: also writes the warehouse's. create: may also make a new database file.
Access = Literal["read", "results", "cdm", "create"]


@dataclass(frozen=True)
class Settings:
    dsn: str = field(default="duckdb:///warehouse.duckdb", repr=False)
    cdm_schema: str | None = None
    vocabulary_schema: str | None = None
    results_schema: str = "omop_gram"
    results_dsn: str | None = field(default=None, repr=False)
    # What stands before the colon in an i2b2 concept code, as comma-separated lists.
    icd9_prefixes: str = "ICD9,ICD9CM,ICD-9,ICD9-CM,ICD-9-CM,ICD9DX,DX9"
    icd10_prefixes: str = "ICD10,ICD10CM,ICD-10,ICD10-CM,ICD-10-CM,ICD10DX,DX10"
    snomed_prefixes: str = "SNOMED,SNOMEDCT,SNOMED-CT,SNO"
    lab_prefixes: str | None = None
    encoding: str | None = None  # The code page of users' files that are not Unicode.

    @property
    def printable(self) -> dict[str, Any]:
        """All but the URLs, which may hold passwords."""
        return {setting.name: getattr(self, setting.name) for setting in fields(self) if setting.repr}

    @classmethod
    def resolve(cls, **given: str | None) -> Settings:
        names = [setting.name for setting in fields(cls)]
        refuse_unknown(given, names, "the call")
        stored = {name: value for name, value in read_file().items() if not isinstance(value, dict)}
        refuse_unknown(stored, [*names, "json", "log_format", "verbose"], str(FILE))
        chosen: dict[str, Any] = {}
        for name in names:
            value = given.get(name) or os.environ.get(f"OMOP_GRAM_{name.upper()}") or stored.get(name)
            if value and not isinstance(value, str):
                raise InputError(f"The setting {name} must be text in quotes.")
            if value:
                chosen[name] = value
        code_page(chosen.get("encoding"))  # Refuses an unknown one before any work.
        return cls(**chosen)


def prefixes(listed: str | None) -> set[str]:
    return {prefix.strip().rstrip(":").upper() for prefix in (listed or "").split(",") if prefix.strip()}


def read_file() -> dict[str, Any]:
    """The settings file of the working directory, with `-` and `_` alike in its keys."""
    if not FILE.is_file():
        return {}

    try:
        return _with_plain_keys(tomllib.loads(decode(FILE.read_bytes(), str(FILE))))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{FILE} is not valid TOML: {error}") from None


def refuse_unknown(names: Iterable[str], known: Iterable[str], where: str) -> None:
    known = sorted(known)
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"Known ones: {', '.join(known)}."
            raise InputError(f"Unknown setting {name!r} in {where}. {hint}")


def _with_plain_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key.lower().replace("-", "_"): _with_plain_keys(value) if isinstance(value, dict) else value
        for key, value in table.items()
    }

"""A command's own options from the environment, or from its section of `omop-gram.toml`, as `[map-labs.apply]`."""

import difflib
import os
from collections.abc import Collection, Iterator, Mapping
from functools import reduce
from typing import Any

import click

from omop_gram import settings
from omop_gram.errors import InputError

_STUDIES = "study"


def configured_options(
    context: click.Context, path: list[str], shared: Collection[str], study: str | None = None
) -> dict[str, Any]:
    """What they give for the command at `path`, typed as its flags are. All of both is checked for typos.

    `predict STUDY` reads `[predict]` and then `[study.STUDY]`. For the study hf, `[predict-hf]` comes between them.
    """
    root, table = context.find_root().command, settings.read_file()
    homes = {key: ".".join(at) for at, each in _commands(root) for key in _options(each, shared)}
    _refuse_strays(table, homes, shared)
    sections = {name: value for name, value in table.items() if isinstance(value, dict)}
    for name, section in sections.pop(_STUDIES, {}).items():
        if not isinstance(section, dict):
            raise InputError(f"In {settings.FILE}, {name} belongs in a study's own section, such as [study.hf].")
        _refuse_typos(_subcommands(root)["predict"], section, [_STUDIES, name], shared)
    _refuse_typos(root, sections, [], shared)
    command = root
    for name in path:
        command = _subcommands(command)[_key(name)]
    options = _options(command, shared)
    stored: dict[str, Any] = {}
    for place in _places(path, study):
        section = reduce(lambda outer, name: outer.get(_key(name), {}), place, table)
        own = {key: value for key, value in section.items() if not isinstance(value, dict)}
        stored |= {str(options[key].name): _typed(options[key], value, context, place) for key, value in own.items()}
    return stored | {
        str(option.name): option.type_cast_value(context, value)
        for option in options.values()
        if (value := option.value_from_envvar(context)) is not None
    }


def configured_studies() -> list[str]:
    return list(settings.read_file().get(_STUDIES, {}))


def _places(path: list[str], study: str | None) -> list[list[str]]:
    if _key(path[0]) not in ("predict", "predict_hf"):
        return [path]
    name = (study or "hf").lower()
    return [["predict"], *[["predict-hf"]] * (name == "hf"), [_STUDIES, name]]


def _refuse_strays(table: Mapping[str, Any], homes: Mapping[str, str], shared: Collection[str]) -> None:
    for key, value in table.items():
        if key in homes and not isinstance(value, dict):
            raise InputError(f"In {settings.FILE}, {key} belongs in its command's section, such as [{homes[key]}].")
    known = [name.upper() for name in (*homes, *shared, "json")]
    for name in (name.removeprefix("OMOP_GRAM_") for name in os.environ if name.startswith("OMOP_GRAM_")):
        # Only near misses: others may be a script's own variables.
        if name not in known and (close := difflib.get_close_matches(name, known, n=1, cutoff=0.85)):
            raise InputError(f"Unknown variable OMOP_GRAM_{name}. Did you mean OMOP_GRAM_{close[0]}?")


def _refuse_typos(command: click.Command, table: Mapping[str, Any], path: list[str], shared: Collection[str]) -> None:
    where = f"{settings.FILE}, section [{'.'.join(path)}]" if path else str(settings.FILE)
    sections = {key: value for key, value in table.items() if isinstance(value, dict)}
    if misplaced := [key for key in table if key in (*shared, "json")]:
        raise InputError(f"In {where}: {misplaced[0]} holds for every command. Move it above the first section.")
    settings.refuse_unknown(table.keys() - sections, _options(command, shared), where)
    settings.refuse_unknown(sections, _subcommands(command), where)
    for key, section in sections.items():
        _refuse_typos(_subcommands(command)[key], section, [*path, key.replace("_", "-")], shared)


def _typed(option: click.Option, value: Any, context: click.Context, path: list[str]) -> Any:
    texts = [str(item) for item in (value if isinstance(value, list) else [value])]
    try:
        if len(texts) != 1 and not option.multiple:
            raise click.BadParameter("It takes one value.")
        return option.type_cast_value(context, texts if option.multiple else texts[0])
    except click.BadParameter as error:
        raise InputError(
            f"{settings.FILE}, section [{'.'.join(path).replace('_', '-')}], {option.opts[0][2:]}: {error.message}"
        ) from None


def _options(command: click.Command, shared: Collection[str]) -> dict[str, click.Option]:
    own = [option for option in command.params if isinstance(option, click.Option) and option.name not in shared]
    return {_key(flag[2:]): option for option in own for flag in option.opts if flag.startswith("--")}


def _commands(command: click.Command, *path: str) -> Iterator[tuple[tuple[str, ...], click.Command]]:
    for name, below in getattr(command, "commands", {}).items():
        yield (*path, name), below
        yield from _commands(below, *path, name)


def _subcommands(command: click.Command) -> dict[str, click.Command]:
    return {_key(name): below for name, below in getattr(command, "commands", {}).items()}


def _key(name: str) -> str:
    return name.replace("-", "_")

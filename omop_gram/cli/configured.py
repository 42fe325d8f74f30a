"""A command's own options from `omop-gram.toml`, where each command has a section: `[map-labs]`, `[map-labs.apply]`."""

from collections.abc import Collection, Mapping
from typing import Any

import click

from omop_gram import settings
from omop_gram.errors import InputError


def stored_options(context: click.Context, path: list[str], shared: Collection[str]) -> dict[str, Any]:
    """What the file gives for the command at `path`, typed as its flags are. The whole file is checked for typos."""
    root, table = context.find_root().command, settings.read_file()
    _refuse_typos(root, {name: value for name, value in table.items() if isinstance(value, dict)}, [], shared)
    command = root
    for name in path:
        command, table = _subcommands(command)[_key(name)], table.get(_key(name), {})
    options = _options(command, shared)
    return {
        str(options[key].name): _typed(options[key], value, context, path)
        for key, value in table.items()
        if not isinstance(value, dict)
    }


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


def _subcommands(command: click.Command) -> dict[str, click.Command]:
    return {_key(name): below for name, below in getattr(command, "commands", {}).items()}


def _key(name: str) -> str:
    return name.replace("-", "_")

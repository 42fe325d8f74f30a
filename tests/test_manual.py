"""The manual matches the product. Its guides' commands are run in test_demo.py."""

import gc
import importlib
import pkgutil
import re
from pathlib import Path

import click
import pytest

import omop_gram
from omop_gram.cli import main
from omop_gram.warehouse import ResultTable

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def page(name):
    return (ROOT / "docs/reference" / name).read_text("utf-8")


def commands(group=main, path=()):
    for name, command in getattr(group, "commands", {}).items():
        yield " ".join((*path, name)), command
        yield from commands(command, (*path, name))


@pytest.mark.parametrize(("name", "command"), list(commands()), ids=[name for name, _ in commands()])
def test_every_option_is_in_the_reference(name, command):
    (section,) = [part for part in page("commands.md").split("\n## ") if re.match(rf"`{name}(`| [A-Z[])", part)]
    flags = {option.opts[0] for option in command.params if isinstance(option, click.Option)}
    listed = set(re.findall(r"--[\w-]+", " ".join(re.findall(r"^\| `[^|]+", section, re.MULTILINE))))
    assert listed == flags - set(re.findall(r"`(--[\w-]+)`", page("settings.md")))


def test_every_results_table_and_function_is_described():
    for module in pkgutil.walk_packages(omop_gram.warehouse.__path__, "omop_gram.warehouse."):
        importlib.import_module(module.name)
    stored = {table.name for table in gc.get_objects() if type(table) is ResultTable} - {"term"}
    assert "hf_prediction" in stored
    assert stored - set(re.findall(r"`(\w+)`", page("tables.md"))) == set()
    assert set(omop_gram.__all__) - set(re.findall(r"`(\w+)", page("commands.md"))) == {"Warehouse"}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere_and_the_readme_lists_every_page(path):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", path.read_text("utf-8"))
    assert [target for target in targets if not (path.parent / target).exists()] == []
    assert path == PAGES[0] or f"({path.relative_to(ROOT).as_posix()})" in PAGES[0].read_text("utf-8")


def test_every_path_that_the_manual_names_exists():
    named = {
        name
        for path in PAGES
        for name in re.findall(r"`((?:omop_gram|sql|tests|benchmarks|docs|\.ci)/[^` ]*)`", path.read_text("utf-8"))
    }
    assert "omop_gram/labs/lexicon/units.csv" in named
    assert sorted(name for name in named if not (ROOT / name).exists()) == []


def test_the_architecture_page_names_every_top_folder():
    folders = [f"`{path.parent.relative_to(ROOT).as_posix()}/`" for path in ROOT.glob("omop_gram/*/__init__.py")]
    architecture = (ROOT / "docs/design/architecture.md").read_text("utf-8")
    assert folders
    assert [folder for folder in folders if folder not in architecture] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_to_a_section_find_its_heading(path):
    for target, section in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", path.read_text("utf-8")):
        headings = re.findall(r"^#+ (.+)", (path.parent / target if target else path).read_text("utf-8"), re.MULTILINE)
        assert section in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

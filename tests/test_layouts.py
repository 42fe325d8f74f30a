"""Only warehouse/layouts knows which layout a warehouse has."""

import re
from pathlib import Path

import omop_gram

PACKAGE = Path(omop_gram.__file__).parent
ASKING = re.compile(r"""layout(\.name|\.title)? (==|!=|in) |["'](omop|i2b2)["']|warehouse\.layouts\.\w""")


def test_nothing_outside_the_layouts_asks_which_one_it_is():
    files = [file for file in PACKAGE.rglob("*.py") if not file.is_relative_to(PACKAGE / "warehouse" / "layouts")]
    asking = [f"{file}: {line}" for file in files for line in file.read_text().splitlines() if ASKING.search(line)]
    assert files
    assert asking == []

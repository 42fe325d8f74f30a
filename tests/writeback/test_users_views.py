"""A user's own view on `mapped_measurement`, when the ETL builds `measurement` anew."""

import pytest

from omop_gram.errors import InputError
from tests.writeback.site import SODIUM, row

USERS_VIEW = "CREATE VIEW sodium AS SELECT * FROM omop_gram.mapped_measurement WHERE measurement_source_value = 'NA'"


def test_it_follows_a_table_with_more_columns_and_is_named_when_it_cannot(postgres_site):
    site = postgres_site
    site.apply(row("NA", SODIUM))
    site.sql(USERS_VIEW)
    site.rebuild("measurement", "*, 1 AS last")
    site.call("replay")
    assert site.concepts("sodium") == [SODIUM, SODIUM]

    site.sql("ALTER TABLE measurement RENAME TO old; CREATE TABLE measurement AS SELECT 1 AS first, * FROM old")
    with pytest.raises(InputError, match=r"view sodium depends on .* Drop what depends on it"):
        site.call("replay")
    site.sql("DROP VIEW sodium")
    site.call("replay")
    site.sql(f"DROP TABLE old; {USERS_VIEW}")
    assert site.concepts("sodium") == [SODIUM, SODIUM]

"""Reads a DSN. Errors name its host and database, so no piece of a password may be taken for one of those."""

import re

lazy import sqlalchemy

from omop_gram.errors import InputError

_ADVICE = (
    "The DSN is not a URL such as duckdb:///warehouse.duckdb or postgresql://user:password@host/database. "
    "Options follow a question mark. In a password or an option, write @ as %40, ? as %3F, & as %26 and % as %25."
)
_AT_AFTER_COLON = re.compile(r":.*@", re.DOTALL)
_PORT_AND_OPTION = re.compile(r"\d+(/[^?]*)?\?\w+=")
_CONNECT_OPTION = re.compile(r"[\w.-]+(:\d+)?/;\w+=")


def server_url(dsn: str) -> sqlalchemy.URL:
    try:
        url = sqlalchemy.make_url(dsn)
    except sqlalchemy.exc.ArgumentError, ValueError:
        raise InputError(_ADVICE) from None
    after_colon = dsn.partition("://")[2].partition(":")[2]
    if (
        url.get_backend_name() == "duckdb"
        or after_colon.count("@") > (url.password is not None)  # Which of them ends the password?
        or {"@", "="} & set(f"{url.host}{url.database}")
        or "?" in (url.username or "")  # An @ in an option made a user of all that stands before it,
        or _PORT_AND_OPTION.match(url.password or "")  # or a user and a password.
        or "%00" in dsn
    ):
        raise InputError(_ADVICE)
    return url


def refuse_spark_password(dsn: str) -> None:
    rest = dsn.partition("://")[2]
    if not rest.startswith(("/", "?")) and _AT_AFTER_COLON.search(rest) and not _CONNECT_OPTION.match(rest):
        raise InputError(
            "A Spark DSN takes no user or password. It is spark:///folder or sc://host:15002/;token=secret. "
            "In an option, write @ as %40."
        )

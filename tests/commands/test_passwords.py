"""However a password is escaped, or is not, no piece of it is shown or taken for a host."""

import socket
import traceback
from contextlib import suppress

import pytest
import sqlalchemy
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from omop_gram import InputError, db
from omop_gram.cli import main
from omop_gram.db.dsn import refuse_spark_password, server_url

PIECES = ["Zq7x", "kw9Vj", "90817"]
MARKS = st.text("@/#?:% ;=&[]", min_size=1, max_size=2)
PASSWORDS = st.builds("{0[0]}{1}{0[1]}{2}{0[2]}".format, st.permutations(PIECES), MARKS, MARKS)
FORMS = [
    "{scheme}://user:{password}@127.0.0.1:{port}/db",
    "{scheme}://user@site:{password}@127.0.0.1:{port}/db?application_name=a",
    "{scheme}://user@127.0.0.1:{port}/db?password={password}",
    "{scheme}://127.0.0.1:{port}?password={password}",
]


def shown(text):
    return [piece for piece in PIECES if piece.lower() in text.lower()]


@settings(max_examples=500)
@given(form=st.sampled_from(FORMS), password=PASSWORDS)
def test_a_dsn_is_refused_or_leads_to_the_host_that_it_names(form, password):
    try:
        url = server_url(form.format(scheme="mssql+pyodbc", password=password, port=1))
    except InputError:
        return
    assert (url.host, url.port) == ("127.0.0.1", 1)
    assert not shown(f"{url.username} {url.database}")


@settings(max_examples=100)
@given(scheme=st.sampled_from(["spark", "sc"]), password=PASSWORDS)
def test_a_spark_dsn_with_a_password_is_refused(scheme, password):
    with pytest.raises(InputError) as refusal:
        refuse_spark_password(FORMS[0].format(scheme=scheme, password=password, port=1))
    assert not shown("".join(traceback.format_exception_only(refusal.value)))


@pytest.fixture
def closed_port(monkeypatch):
    monkeypatch.setattr(db, "RETRY_PAUSES", ())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield closed.getsockname()[1]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    scheme=st.sampled_from(["postgresql", "generic", "duckdb", "unknown"]),
    form=st.sampled_from(FORMS),
    password=PASSWORDS,
    flag=st.sampled_from(["--dsn", "--results-dsn"]),
    is_quoted=st.booleans(),
)
def test_no_message_holds_a_piece(closed_port, monkeypatch, scheme, form, password, flag, is_quoted):
    monkeypatch.setenv("OMOP_GRAM_DSN", "duckdb://")
    dsn = form.format(scheme=scheme, password=password, port=closed_port)
    with suppress(InputError):
        assert server_url(dsn).host == "127.0.0.1"  # Before anything connects.
    result = CliRunner().invoke(main, ["extract", "--verbose", "--json", flag, *([dsn] if is_quoted else dsn.split())])
    assert result.exit_code in (2, 3)
    assert not shown(result.output)


@pytest.mark.parametrize("password", ["a/b#c?d:e%f g", "a=b;c&d", "%40"])
def test_a_password_that_is_not_ambiguous_needs_no_escape(password):
    url = server_url(f"postgresql://user@site:{password}@host/db")
    assert url == sqlalchemy.URL.create("postgresql", "user@site", password.replace("%40", "@"), "host", database="db")

"""Tells a pooler that lends a server for each transaction, as PgBouncer can, from one that lends it for a session."""

import select

import psycopg

from omop_gram.errors import InputError

ROUNDS = 10
ANSWER_SECONDS = 1
_WHICH_SERVER = b"SELECT pg_backend_pid()"


def is_pooled(connection: psycopg.Connection) -> bool:
    """A pooler greets its clients with process ids of its own making."""
    return connection.info.backend_pid != _server(connection)


def refuse_shared_session(ours: psycopg.Connection, other: psycopg.Connection) -> bool:
    """Asks only which server answers, so nothing is left behind. Returns whether the pool has room for `other`.

    An idle pool gives both clients the same server; a busy or rotating one gives ours several.
    """
    servers, others = set(), set()
    for _ in range(ROUNDS):
        servers.add(_server(ours))
        other.pgconn.send_query(_WHICH_SERVER)
        _has_answer(other)
        # Clients that share servers are served in turn. If we overtake the other, we have a server to ourselves.
        servers.add(_server(ours))
        has_room = _has_answer(other)
        while has_room and (answer := other.pgconn.get_result()):
            has_room = bool(answer.ntuples)
            others.add(int(answer.get_value(0, 0) or 0) if has_room else 0)
        if len(servers) > 1 or servers & others:
            raise InputError(
                "The DSN leads to a pooler, such as PgBouncer, in transaction mode. omop-gram needs a session of its "
                "own for its lock, settings and temporary tables. Connect to PostgreSQL directly, or through a pool "
                "with pool_mode = session. Nothing was changed."
            )
        if not has_room:
            return False
    return True


def _server(connection: psycopg.Connection) -> int:
    return connection.execute(_WHICH_SERVER).fetchall()[0][0]


def _has_answer(connection: psycopg.Connection) -> bool:
    while connection.pgconn.is_busy() and select.select([connection], [], [], ANSWER_SECONDS)[0]:
        connection.pgconn.consume_input()
    return not connection.pgconn.is_busy()

"""A throwaway PgBouncer on loopback, in front of the tests' PostgreSQL."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

from tests.support import missing


@contextmanager
def pooled(server, dsn, **settings):
    """Yields the DSN that leads through it."""
    program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer") or missing("PgBouncer")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": "", "auth_type": "any"}
    lines = ["[databases]", f"* = host=127.0.0.1 port={server.port} user=postgres", "[pgbouncer]"]
    file = server.folder / "pgbouncer.ini"
    file.write_text("\n".join([*lines, *(f"{name} = {value}" for name, value in settings.items())]))
    with subprocess.Popen([program, "-q", file], user=server.owner) as process:
        try:
            while not _listens(port):
                assert process.poll() is None, "PgBouncer did not start"
                time.sleep(0.01)
            yield dsn.replace(f":{server.port}/", f":{port}/")
        finally:
            process.kill()


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0

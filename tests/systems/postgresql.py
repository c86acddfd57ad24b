import signal
import subprocess
import uuid
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psycopg

from tests.systems.base import System, free_port, program, server_folder, wait_until

PASSWORD = "tiger-s3cret"


@contextmanager
def server(wal_level="logical"):
    """Gives the port."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb, postgres, port = program("initdb", *debian), program("postgres", *debian), free_port()
    with server_folder() as (folder, options):
        (folder / "password").write_text(PASSWORD)
        setup = ["-U", "tod", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([initdb, "-D", "data", *setup], check=True, capture_output=True, **options)
        # Odd defaults, which tod must not rely on.
        settings = ["fsync=off", "timezone=Asia/Kathmandu", "datestyle=ISO,DMY", "bytea_output=escape"]
        settings += [f"wal_level={wal_level}"]
        command = [postgres, "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        command += [part for setting in settings for part in ("-c", setting)]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as process:
            try:
                wait_until(lambda: _answers(port), "PostgreSQL")
                yield port
            finally:
                process.send_signal(signal.SIGQUIT)


@cache
def pooler_before(port):
    @contextmanager
    def pooler():
        """PgBouncer in transaction mode, which gives each transaction the connection that has waited longest."""
        pgbouncer, own = program("pgbouncer", "/usr/sbin"), free_port()
        with server_folder() as (folder, options):
            (folder / "users").write_text(f'"tod" "{PASSWORD}"\n')
            (folder / "pgbouncer.ini").write_text(
                f"[databases]\n* = host=127.0.0.1 port={port} auth_user=tod\n"
                f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {own}\nunix_socket_dir =\n"
                "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\nserver_round_robin = 1\n"
            )
            with subprocess.Popen([pgbouncer, "pgbouncer.ini"], stderr=subprocess.DEVNULL, **options) as process:
                try:
                    wait_until(lambda: process.poll() is not None or _answers(own), "PgBouncer")
                    assert process.poll() is None
                    yield own
                finally:
                    process.kill()

    return pooler


def url(port, database, user="tod", password=PASSWORD):
    return f"postgresql://{user}:{password}@127.0.0.1:{port}/{database}"


def _answers(port):
    try:
        psycopg.connect(url(port, "postgres")).close()
    except psycopg.OperationalError:
        return False
    return True


class PostgreSQL(System, kind="postgresql"):
    inside = "/public"
    is_pooled = False
    """Whether tod reaches it through PgBouncer, as `pytest --pgbouncer` asks."""

    def __init__(self, name, folder, servers):
        super().__init__(name, folder, servers)
        self.own_port, self.database = servers(server), f"test_{uuid.uuid4().hex}"
        self.port = servers(pooler_before(self.own_port)) if self.is_pooled else self.own_port
        self.url = url(self.port, self.database)
        self.administer(f"CREATE DATABASE {self.database}")

    def administer(self, statement):
        with psycopg.connect(url(self.own_port, "postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def connected(self):
        return psycopg.connect(url(self.own_port, self.database), autocommit=True)

    def sql(self, *statements):
        with self.connected() as connection:
            cursor = [connection.execute(statement) for statement in statements][-1]
            return cursor.fetchall() if cursor.description else []

    def close(self):
        self.administer(f"DROP DATABASE {self.database} WITH (FORCE)")

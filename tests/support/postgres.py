"""A real PostgreSQL and PgBouncer on loopback, and fixtures that give a test an empty store."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pytest

from tests.support.servers import free_port

_PATH = os.pathsep.join(
    [os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
)
_AS = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}  # Neither runs as root.


class _Server:
    def __init__(self):
        self.port = free_port()
        self.url = f"postgresql://ada:secret@127.0.0.1:{self.port}/postgres"
        self.folder = Path(tempfile.mkdtemp())
        if _AS:
            shutil.chown(self.folder, _AS["user"])

    def start(self):
        self.process = subprocess.Popen(self.command, stderr=subprocess.DEVNULL, **_AS)
        for _ in range(2000):
            with contextlib.suppress(psycopg.OperationalError):
                return self.sql("SELECT 1")
            time.sleep(0.01)
        raise RuntimeError(f"{self.program} did not start")

    def sql(self, query, *values):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(query, values or None)
            return cursor.fetchall() if cursor.description else None

    def stop(self):
        self.process.send_signal(self.ending)
        self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(_Server):
    program = shutil.which("postgres", path=_PATH)
    ending = signal.SIGQUIT  # At once, as in a crash, and with its children.

    def __init__(self, durable=False):
        super().__init__()
        (password := self.folder / "password").write_text("secret")
        initdb = [Path(self.program).resolve().with_name("initdb"), self.folder / "data", "-N"]
        initdb += ["-U", "ada", "-A", "password", "--pwfile", password, "--no-locale"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **_AS)
        self.command = [self.program, "-D", self.folder / "data", "-p", str(self.port), "-k", ""]
        self.command += ["-h", "127.0.0.1", *([] if durable else ["-F"])]
        self.start()


class PgBouncer(_Server):
    """With so few connections that each is passed around."""

    program = shutil.which("pgbouncer", path=_PATH)
    ending = signal.SIGKILL  # It has no handler for SIGQUIT, which a background job ignores.

    def __init__(self, postgres):
        super().__init__()
        (self.folder / "users").write_text('"ada" "secret"\n')
        (settings := self.folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = plain\nauth_file = {self.folder}/users\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        self.command = [self.program, settings]
        self.start()


@pytest.fixture(scope="session")
def postgres_server():
    if not Postgres.program:
        pytest.skip("needs PostgreSQL's postgres and initdb on PATH")
    with contextlib.closing(Postgres()) as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    postgres_server.sql("DROP SCHEMA IF EXISTS a2a_supervisor CASCADE")
    return postgres_server


@pytest.fixture
def pgbouncer(postgres):
    if not PgBouncer.program:
        pytest.skip("needs pgbouncer on PATH")
    with contextlib.closing(PgBouncer(postgres)) as server:
        yield server

"""A real PostgreSQL server, and a store's rows as the database itself gives them."""

import os
import secrets
import shutil
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg
from sqlalchemy import inspect

PASSWORD = secrets.token_hex(8)


@dataclass
class Server:
    port: int

    def url(self, database="postgres", user="admin", password=PASSWORD):
        return f"postgresql://{user}{f':{password}' if password else ''}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None


def find_initdb():
    """Debian keeps the server's programs off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve()


@contextmanager
def running_server():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with TemporaryDirectory(prefix="loopdesign-postgres-") as folder:
        # PostgreSQL refuses to run as root.
        user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [find_initdb().with_name(program), "--pgdata=data", *arguments]
            done = subprocess.run(command, cwd=folder, user=user, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

        Path(folder, "password").write_text(PASSWORD)
        # Each transaction logs in anew, and SCRAM is slow by design.
        account = ["--username=admin", "--pwfile=password", "--auth=md5"]
        run("initdb", *account, "--encoding=UTF8", "--no-locale", "--no-sync")
        with Path(folder, "data", "postgresql.conf").open("a") as settings:
            settings.write(f"port={port}\nlisten_addresses='127.0.0.1'\nunix_socket_directories=''\nfsync=off\n")
        run("pg_ctl", "--log=log", "--timeout=300", "start")
        try:
            yield Server(port)
        finally:
            run("pg_ctl", "--mode=immediate", "stop")


def contents(database):
    """Every row of every table, with JSON as the text that is stored."""
    with database.transaction(write=False) as connection:
        found = inspect(connection)
        tables = {name: found.get_columns(name) for name in found.get_table_names()}

        def rows(name):
            columns = [f"CAST({c['name']} AS TEXT)" if str(c["type"]) == "JSON" else c["name"] for c in tables[name]]
            return [*map(tuple, connection.exec_driver_sql(f"SELECT {', '.join(columns)} FROM {name} ORDER BY 1"))]

        return {name: rows(name) for name in sorted(tables)}

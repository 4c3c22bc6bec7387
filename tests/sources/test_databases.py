"""Tables and queries in SQLite, DuckDB and a real PostgreSQL server."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import polars as pl
import psycopg
import pytest
from typer.testing import CliRunner

from rarefind import Project, RarefindError
from rarefind.cli import app
from rarefind.sources.spec import SourceSpec

SETUP_STATEMENTS = [
    'CREATE TABLE "odd ""name" (id INTEGER, kg DOUBLE PRECISION, town TEXT, sent DATE)',
    "CREATE TABLE notes (note TEXT)",
    'INSERT INTO "odd ""name" VALUES '
    + ",".join(
        f"({n}, {900 if n == 7 else n % 9}.5, 'Łódź', '2026-01-{n % 28 + 1:02}')" for n in range(60)
    ),
]
TABLE_NAME = 'ODD "name'


@pytest.fixture(scope="module")
def postgres():
    initdb_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [
        shutil.which("initdb")
    ]
    if not initdb_paths[-1] and "RAREFIND_NEEDS_SERVICES" not in os.environ:
        pytest.skip("needs PostgreSQL")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "password").write_text("hunter2")
        user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL cannot run as root.
        if user:
            shutil.chown(directory, user)

        def run_program(program, *arguments):
            command = [
                Path(initdb_paths[-1]).with_name(program),
                "-D",
                f"{directory}/data",
                *arguments,
            ]
            subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

        run_program(
            "initdb", "-U", "ann", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "-N"
        )
        run_program("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {directory}")
        try:
            with psycopg.connect(
                url := f"postgresql://ann:hunter2@127.0.0.1:{port}/postgres"
            ) as connection:
                list(map(connection.execute, SETUP_STATEMENTS))
            yield url
        finally:
            run_program("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def database(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    connect = {"sqlite": sqlite3.connect, "duckdb": duckdb.connect}[request.param]
    with closing(connect(path := str(tmp_path / "shop #1.db"))) as connection:
        list(map(connection.execute, SETUP_STATEMENTS))
        connection.commit()
    return path


def test_project_labels_table_and_predicts_query(database, tmp_path):
    with Project.create(tmp_path / "p.rarefind", SourceSpec(database, sheet=TABLE_NAME)) as project:
        assert list(project.get_roles().values()) == ["identifier", "number", "category", "date"]
        project.teach(0, "usual")
        assert project.ask().id == "7"
        project.teach(7, "heavy")
    query = 'SELECT * FROM "odd ""name" WHERE id IN (6, 7) ORDER BY id'
    with Project.open(tmp_path / "p.rarefind") as project:
        rows = project.predict(SourceSpec(database, query=query))
        assert rows.select("town", "rarefind_predicted").rows() == [
            ("Łódź", "usual"),
            ("Łódź", "heavy"),
        ]
        project.relink(SourceSpec(database, query=query))
        project.export(tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["rarefind_label"].to_list() == [None, "heavy"]
    assert not any(
        b"hunter2" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r'notes, odd "name\. Name one with --table'),
        ({"query": 'DELETE FROM "odd ""name" RETURNING id'}, "cannot be read"),
        ({"query": "SELECT 1; DROP TABLE notes"}, "cannot be read"),
        ({"query": "SELECT missing FROM notes"}, "missing"),
        ({"sheet": "notes"}, "no rows"),
    ],
)
def test_invalid_or_writing_query_raises_error(database, options, message, tmp_path):
    with pytest.raises(RarefindError, match=message):
        Project.create(tmp_path / "p.rarefind", SourceSpec(database, **options))
    with Project.create(tmp_path / "p.rarefind", SourceSpec(database, sheet=TABLE_NAME)) as project:
        assert project.status().items == 60


@pytest.mark.parametrize("password", ["hunter2", "wrong%zzs3cret", "s3cret"])
def test_init_output_omits_password(postgres, password, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        result = CliRunner().invoke(
            app, ["init", postgres.replace("hunter2", password), "--table", TABLE_NAME]
        )
        assert password not in result.output + str(result.exception)
    assert Path("database.rarefind").exists() == (password == "hunter2")


def test_sqlite_write_ahead_log_rows_are_read(tmp_path):
    with closing(
        sqlite3.connect(path := tmp_path / "a.sqlite", isolation_level=None)
    ) as connection:
        list(map(connection.execute, ["PRAGMA journal_mode = WAL", *SETUP_STATEMENTS]))
        Project.create(tmp_path / "p.rarefind", SourceSpec(path, sheet=TABLE_NAME)).close()
        connection.execute(SETUP_STATEMENTS[-1])
        with Project.open(tmp_path / "p.rarefind") as project:
            assert len(project.source) == 120

"""DuckDB connections over the pool: a plain one for stages, and a sealed one for readers."""

import glob
import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem

from sc_core.base.errors import SelfcorrectError
from sc_sql.queries import query
from sc_storage.pool.interrupts import interruptible
from sc_storage.pool.manifest import TABLES, Manifest
from sc_storage.pool.tables import TEXT, WHOLE, schema
from sc_storage.pool.units import RESTORE

Connection = duckdb.DuckDBPyConnection
READER_MEMORY = "2GB"
CHECKED = ds.ParquetFileFormat(
    default_fragment_scan_options=ds.ParquetFragmentScanOptions(page_checksum_verification=True)
)


@contextmanager
def connect(
    memory: str, threads: int | None = None, spill: Path | None = None
) -> Iterator[Connection]:
    with tempfile.TemporaryDirectory(prefix="selfcorrect-sql-", dir=spill) as spill_folder:
        options: dict[str, Any] = {
            "memory_limit": memory,
            "temp_directory": spill_folder,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_community_extensions": False,
            "python_enable_replacements": False,
        }
        with duckdb.connect(config=options | ({"threads": threads} if threads else {})) as database:
            try:
                with interruptible(database):
                    yield database
            except duckdb.OutOfMemoryException as error:
                raise SelfcorrectError(
                    f"DuckDB ran out of its {memory} of memory or of disk to spill to. Free some "
                    "space, or raise compute.sql_memory (for `sql` and `audit`, --memory)."
                ) from error
            except duckdb.IOException as error:
                raise OSError(str(error)) from error


def attach(database: Connection, view: str, files: Sequence[Path]) -> None:
    # DuckDB reads every path as a pattern, and a folder named `a=5` as a column.
    paths = [glob.escape(str(file)) for file in files]
    database.read_parquet(paths, hive_partitioning=False).create_view(view, replace=True)


@contextmanager
def open_pool(run: Path, memory: str = READER_MEMORY) -> Iterator[Connection]:
    """The pool's views, in a database that can neither write a file nor read another."""
    manifest = Manifest.read(run)
    with connect(memory) as database:
        for table in TABLES:
            for file, _ in manifest.table_history(table):
                if fault := file.wrong_size(run):
                    raise SelfcorrectError(f"{fault}. {RESTORE}")
            paths = [str((run / file.path).absolute()) for file in manifest.table_files(table)]
            # The view `pairs` adds each pair's origin.
            name = "drawn_pairs" if table == "pairs" else table
            database.register(name, ds.dataset(paths, schema(table), format=CHECKED))
        database.register("arrivals", _arrivals(run, manifest))
        database.register("scores", _scores(run, manifest))
        database.register("settings", _settings(manifest))
        facts = {"target": pa.array([manifest.target], pa.float64()), "best": [manifest.best]}
        database.register("run", pa.table(facts | {"iterations": [manifest.finished]}))
        database.execute(query("views"))
        database.execute(query("lock_down"))
        try:
            yield database
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            # Damage that leaves a file's size alone shows only when it is read.
            pooled = (f for table in TABLES for f, _ in manifest.table_history(table))
            if not isinstance(error, duckdb.ParserException | BrokenPipeError):
                for file in pooled:
                    if fault := file.damage(run):
                        raise SelfcorrectError(f"{fault}. {RESTORE}") from error
            raise


def _arrivals(run: Path, manifest: Manifest) -> ds.Dataset:
    """The iteration with which each row joined the run."""
    files = {file.path: unit.iteration for file, unit in manifest.table_history("prompts")}
    return _numbered(run, files, "iteration", [schema("prompts").field("prompt_id")])


def _scores(run: Path, manifest: Manifest) -> ds.Dataset:
    """Each text's last score under each version of the value."""
    redone = {(path, u.value_version) for u in manifest.units.values() for path in u.replaces}
    files = {(file.path, unit.value_version) for file, unit in manifest.table_history("hypotheses")}
    names = ("hypothesis_id", "prompt_id", "value", "feedback", "error")
    columns = map(schema("hypotheses").field, names)
    return _numbered(run, dict(sorted(files - redone)), "value_version", list(columns))


def _numbered(run: Path, files: dict[str, int], name: str, columns: list[pa.Field]) -> ds.Dataset:
    """Some columns of the files, and one more that has each file's number."""
    return ds.FileSystemDataset.from_paths(
        [str((run / path).absolute()) for path in files],
        *(pa.schema([*columns, (name, WHOLE)]), CHECKED, LocalFileSystem()),
        partitions=[ds.field(name) == number for number in files.values()],
    )


def _settings(manifest: Manifest) -> pa.Table:
    rows = [
        {"iteration": seal.iteration, "value_version": seal.value_version}
        | {"key": key, "value": json.dumps(value, ensure_ascii=False)}
        for seal in manifest.all_seals()
        for key, value in seal.settings.items()
    ]
    columns = {"iteration": WHOLE, "value_version": WHOLE, "key": TEXT, "value": TEXT}
    return pa.Table.from_pylist(rows, pa.schema(columns))


def fetch(database: Connection, name: str, **parameters: Any) -> list[dict[str, Any]]:
    """The rows of a named query."""
    result = database.execute(query(name), parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

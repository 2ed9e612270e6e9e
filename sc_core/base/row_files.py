"""Which files of a folder hold rows."""

ROW_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".txt")
#: The one subfolder of a folder of rows that is read.
VERDICTS = "verdicts"


def holds_rows(name: str) -> bool:
    """By a file's name. It may be gzipped, and a hidden one holds none."""
    return name.lower().removesuffix(".gz").endswith(ROW_SUFFIXES) and not name.startswith(".")

"""Public data sets. Each module has `prepare(folder)`, which returns rows by split."""

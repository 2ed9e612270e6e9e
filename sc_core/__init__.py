"""Models, problems and algorithms. Knows nothing of Prefect, DuckDB or SQLAlchemy."""

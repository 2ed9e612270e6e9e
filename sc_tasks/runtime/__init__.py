"""How a stage runs as a cached Prefect task, and the state that the flows hand to each stage."""

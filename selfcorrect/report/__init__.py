"""A run's metrics for a reader: in the terminal, and as an HTML page."""

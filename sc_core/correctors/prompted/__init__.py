"""The `prompted` corrector: an instruction model that is shown examples, and is not trained."""

"""Finding, loading, decoding and training Hugging Face models."""

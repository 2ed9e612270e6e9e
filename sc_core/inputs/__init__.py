"""The user's files: bytes to text, text to records, records to rows."""

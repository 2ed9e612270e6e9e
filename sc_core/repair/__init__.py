"""The one loop that repairs a draft, with its steps, its guards and the evidence that it needs."""

"""Read-only questions from the client that only a provider can answer."""

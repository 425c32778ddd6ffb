"""Text normalisation, hashing and similarity. Nothing here needs a server."""

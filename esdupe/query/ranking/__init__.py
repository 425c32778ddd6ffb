"""The most shared content, from an index or from files."""

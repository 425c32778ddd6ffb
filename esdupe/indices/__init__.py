"""Index administration, shared by ingest and query: metadata, mappings, templates and the change feed."""

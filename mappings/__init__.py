"""Index mappings and dashboard definitions, shipped as `esdupe.mappings`."""

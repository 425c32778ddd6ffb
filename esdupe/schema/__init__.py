"""The stored format: the only package that spells the names of the `dupe.*` fields."""

"""The declarations of what platforms and collectors export. docs/how-to/sources.md shows how to add one."""

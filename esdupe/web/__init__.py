"""The HTTP API and the web page, a thin layer over the public library."""

lazy from esdupe.web.server import serve

__all__ = ["serve"]

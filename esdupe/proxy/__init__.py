"""An HTTP proxy in front of the search server, which adds `dupe` to the documents that pass through it."""

lazy from esdupe.proxy.server import create_readiness_check, serve

__all__ = ["create_readiness_check", "serve"]

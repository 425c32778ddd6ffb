"""Export of the posts that match a filter, or of their clusters, to a file."""

from esdupe.query.export.exporter import ExportCancelledError, ExportKind, ExportResult, export

__all__ = ["ExportCancelledError", "ExportKind", "ExportResult", "export"]

"""A ranking as a file to send to a reader: xlsx, CSV or one self-contained HTML page."""

from esdupe.query.report.writer import ReportFormat, get_report_format, write_report

__all__ = ["ReportFormat", "get_report_format", "write_report"]

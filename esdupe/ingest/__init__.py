"""Enriching documents and writing them. `enrich` needs no server; `Index` offers the rest."""

lazy from esdupe.ingest.offline import enrich
lazy from esdupe.ingest.operation_results import JobStatus, Removal, Status
lazy from esdupe.ingest.report import Added, Report, Survey
lazy from esdupe.ingest.serializer import EnrichedBatch

__all__ = ["Added", "EnrichedBatch", "JobStatus", "Removal", "Report", "Status", "Survey", "enrich"]

"""The long-running jobs: bulk load, backfill, reindex and reconcile."""

"""Translates the parameter names in the library's messages into options and commands."""

import re

# Parameters whose option has the same name.
_SAME_NAMES = """
    max_delay page_url webhook
    client_timeout depth enrich_timeout max_body_mb max_requests tls_cert tls_key
    max_accounts min_weight object_field time_window
    aws_region aws_service ca_file ca_fingerprint client_cert client_key cloud_id
    author_field by columns engagement export_dir export_gb field follow guard host id image_root into method
    metrics_host metrics_port min_authors min_count min_words pattern port query radius rank rate rerank
    shards since size text_field threshold time_field timezone title until window write_to"""

REPLACEMENTS = {name: f"--{name.replace('_', '-')}" for name in _SAME_NAMES.split()} | {
    "fields.text": "--text-field",
    "fields.id": "--id-field",
    "fields.time": "--time-field",
    "fields.author": "--author-field",
    "fields.image": "--image-field",
    "fields.links": "--link-field",
    "fields.source": "--source",
    "fields.timezone": "--timezone",
    "fields.day_first": "--day-first or --month-first",
    "options.format": "--format",
    "options.encoding": "--encoding",
    "options.sheet": "--sheet",
    "image_hosts": "--image-host",
    "languages": "--language",
    "n": "--ngram",
    "share": "--slice",
    "variants": "--size",
    "backfill()": "`esdupe backfill`",
    "backfill(into=...)": "`esdupe backfill --into NEW`",
    "migrate()": "`esdupe migrate`",
    "remove_enrichment()": "`esdupe remove`",
    "ingest_files()": "`esdupe index`",
    "export()": "`esdupe export`",
}


def replace_parameter_names(message: str) -> str:
    return re.sub(r"`([^`\s]+)`", lambda match: REPLACEMENTS.get(match[1], match[0]), message)

"""The introduction of the OpenAPI document, in Markdown. /docs shows it above the routes."""

from esdupe.web.admission import MAX_RUNNING_REQUESTS
from esdupe.web.export_jobs import ExportLimits
from esdupe.web.routes.enrich import MAX_DOCUMENTS
from esdupe.web.security import MAX_BODY_BYTES


def build_api_description(*, has_token: bool, response_timeout: float) -> str:
    access = (
        "Every request needs the header `Authorization: Bearer TOKEN`, with this server's token."
        if has_token
        else "This server has no token, and accepts requests only from its own machine."
    )
    header = ' -H "Authorization: Bearer $ESDUPE_TOKEN"' if has_token else ""
    limits = ExportLimits()
    return f"""## Access

{access} Browsers cannot call the API from another origin, so call it from your back end.

## Examples

    curl{header} 'SERVER_URL/api/most-shared?size=5&since=7d'
    curl{header} -H 'Content-Type: application/json' SERVER_URL/api/similar -d '{{"text": "Bridge closed"}}'

## Errors

An error has the body `{{"error": "the cause"}}` and one of these statuses.

- `400` A parameter is unknown, invalid or over its limit.
- `401` The token is missing or wrong.
- `403` The `Host` or `Origin` header is rejected.
- `404` There is no such cluster, post or export.
- `408` The request body stalled.
- `409` The export is not finished, or the index's profile cannot be used.
- `413` The body is too large.
- `429` The export queue is full, or there are too many large requests. Retry later.
- `502` The search server rejected the request.
- `503` The search server failed, is unreachable or is too slow. Retry later.

## Limits

The limits of each parameter are beside it, below.

- A body has at most {MAX_BODY_BYTES // 2**20} MiB, and for /api/enrich at most {MAX_DOCUMENTS:,} documents.
- {MAX_RUNNING_REQUESTS} requests run at once. One without a result after {response_timeout:g} s gets `503`.
- At most {limits.max_unfinished_jobs} exports are queued or running.
- The last {limits.max_finished_jobs} exports are kept for {limits.max_age.days} days.
"""

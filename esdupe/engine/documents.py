"""Plans that write or delete one document, optionally only if it has not changed since it was read."""

from typing import Any, NamedTuple

from esdupe.engine.request import Plan, Request, path
from esdupe.engine.response import summarize_error
from esdupe.errors import ServerError

_ITEM_STATUSES = {"index_not_found_exception": 404, "security_exception": 403}


class Revision(NamedTuple):
    """Identifies one write of a document, for optimistic concurrency control."""

    seq_no: int
    primary_term: int


def get_documents(index: str, ids: list[str]) -> Plan[list[tuple[dict[str, Any], Revision] | None]]:
    """Return the current source and revision of each id, or None. Raise if one cannot be read."""
    items = (yield Request("POST", path(index, "_mget"), {"ids": ids}))["docs"]
    for position, item in enumerate(items):
        if "error" in item:
            error_type, reason = summarize_error(item["error"])
            if status := _ITEM_STATUSES.get(error_type):  # items carry no status
                raise ServerError(f"cannot read from index {index!r}: {reason}", status, error_type)
            # Unlike a failed item, a failed request is retried, as while a new index's shard starts.
            request = Request("GET", path(index, "_doc", ids[position]), allowed_statuses=(404,))
            items[position] = (yield request) or {"found": False}
    return [(item["_source"], _get_revision(item)) if item["found"] else None for item in items]


def put_document(
    index: str, id: str, source: Any, revision: Revision | None, *, refresh: bool
) -> Plan[Revision | None]:
    """Replace `revision` of the document, or create it if that is None. Return None on a conflict."""
    params = _build_condition(revision) or {"op_type": "create"}
    response = yield Request(
        "PUT", path(index, "_doc", id), source, params | {"refresh": refresh}, allowed_statuses=(409,)
    )
    return _get_revision(response) if response else None


def delete_document(index: str, id: str, revision: Revision | None = None) -> Plan[bool]:
    """Delete the document, or only its `revision`. Return False if it is absent or has another revision."""
    params = _build_condition(revision) | {"refresh": True}
    response = yield Request("DELETE", path(index, "_doc", id), params=params, allowed_statuses=(404, 409))
    return response is not None


def create_index_if_absent(name: str, body: dict[str, Any]) -> Plan[bool]:
    return put_if_absent(path(name), body)


def put_if_absent(url_path: str, body: dict[str, Any] | None) -> Plan[bool]:
    """Return whether it was absent."""
    try:
        yield Request("PUT", url_path, body)
    except ServerError as error:
        if error.error_type != "resource_already_exists_exception":
            raise
        return False
    return True


def _get_revision(response: dict[str, Any]) -> Revision:
    return Revision(response["_seq_no"], response["_primary_term"])


def _build_condition(revision: Revision | None) -> dict[str, Any]:
    return {"if_seq_no": revision.seq_no, "if_primary_term": revision.primary_term} if revision else {}

"""Plans that read and refresh shards once, for callers that can do without an unavailable shard."""

from collections.abc import Iterable

from esdupe.engine.api import join_index_names
from esdupe.engine.request import Plan, Request, path


def fetch_global_checkpoints(names: Iterable[str]) -> Plan[dict[str, list[int]]]:
    """Return the global checkpoint of each shard that responded, by index name."""
    params = {"level": "shards", "filter_path": "indices.*.shards.*.seq_no.global_checkpoint"}
    checkpoints = {}
    for joined in join_index_names(names):
        response = yield Request("GET", path(joined, "_stats", "docs"), params=params)
        for name, index in response.get("indices", {}).items():
            checkpoints[name] = [
                max(copy["seq_no"]["global_checkpoint"] for copy in copies)
                for copies in index["shards"].values()
            ]
    return checkpoints


def try_refresh(name: str) -> Plan[bool]:
    """Return whether no copy of a shard failed to refresh."""
    response = yield Request("POST", path(name, "_refresh"))
    return not response["_shards"]["failed"]

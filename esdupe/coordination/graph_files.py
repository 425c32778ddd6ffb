"""Writing of a network as GraphML or GEXF, or of its edges as a table."""

import os
import re
from pathlib import Path
from typing import Any

import msgspec
lazy import networkx

from esdupe.coordination.results import Coordination, Edge
from esdupe.errors import InputError
from esdupe.files.writers.output import atomic_write, write_table

EXTENSIONS = (".graphml", ".gexf", ".csv", ".xlsx")

# XML 1.0 cannot hold these, even as references. A parser would turn a carriage return into a newline.
_XML_ILLEGAL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def check_network_path(path: str | os.PathLike[str]) -> None:
    """Check a path for `write_network` before the network is computed.

    Args:
        path: The file to write.

    Raises:
        InputError: Its extension is not supported, or its directory does not exist.
    """
    path = Path(path)
    if path.suffix.lower() not in EXTENSIONS:
        raise InputError(
            f"cannot infer the format of {path.name!r}; end the name with {', '.join(EXTENSIONS)}"
        )
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: its directory does not exist")


def write_network(network: Coordination, path: str | os.PathLike[str]) -> None:
    """Write the listed edges of a network to a file, which appears only when it is complete.

    Args:
        network: The result of `Index.coordination` or `find_coordination`.
        path: The file. Its extension selects the format: .graphml or .gexf for an undirected graph whose
            node ids are the accounts, or .csv or .xlsx for one row per edge.

    Raises:
        InputError: The extension is not supported, or the file cannot be written.
    """
    check_network_path(path)
    with atomic_write(Path(path)) as temporary_path:
        match temporary_path.suffix.lower():
            case ".graphml":
                networkx.write_graphml_xml(_build_graph(network.edges), temporary_path, named_key_ids=True)
            case ".gexf":
                networkx.write_gexf(_build_graph(network.edges), temporary_path)
            case _:
                lines = map(msgspec.json.encode, network.edges)
                write_table(lines, temporary_path, Edge.__match_args__, (), lambda: None)


def _build_graph(edges: list[Edge]) -> Any:
    groups = {account: edge.group for edge in edges for account in (edge.source, edge.target)}
    node_ids = {account: _escape_account(account, groups) for account in groups}
    graph: Any = networkx.Graph()
    graph.add_nodes_from(
        (node_id, {"label": node_id, "group": groups[account]}) for account, node_id in node_ids.items()
    )
    graph.add_edges_from(
        (node_ids[edge.source], node_ids[edge.target], {"weight": edge.weight, "post_pairs": edge.post_pairs})
        for edge in edges
    )
    return graph


def _escape_account(account: str, accounts: dict[str, int]) -> str:
    r"""Spell illegal characters as `\u0001`, without merging two accounts into one node."""
    if not _XML_ILLEGAL_CHARACTERS.search(account):
        return account
    escaped = _XML_ILLEGAL_CHARACTERS.sub(
        lambda match: f"\\u{ord(match[0]):04x}", account.replace("\\", "\\\\")
    )
    while escaped in accounts:
        escaped += "\\"
    return escaped

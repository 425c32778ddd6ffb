"""Accounts that repeatedly post the same text, link or image at the same time, in files or in an index."""

lazy from esdupe.coordination.criteria import Criteria
lazy from esdupe.coordination.file_source import find_coordination, find_edge_posts
lazy from esdupe.coordination.graph_files import check_network_path, write_network

__all__ = ["Criteria", "check_network_path", "find_coordination", "find_edge_posts", "write_network"]

"""Utilities that know nothing of posts, clusters or servers."""

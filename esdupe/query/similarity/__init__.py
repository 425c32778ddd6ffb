"""Searches for the posts that are similar to a text or an image."""

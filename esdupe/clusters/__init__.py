"""Assigning texts and images to clusters, in memory."""

"""The HTTP routes. A route's docstring is its description in /openapi.json."""

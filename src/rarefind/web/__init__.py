"""The labelling page: HTTP routes that delegate to a `Project`, and static files."""

"""A template's syntax tree to the source of one Python function."""

"""What can be read off a template's syntax tree, without running it."""

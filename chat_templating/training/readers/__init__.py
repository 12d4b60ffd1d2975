"""Files, data sets and their rows to conversations. Nothing here knows a template."""

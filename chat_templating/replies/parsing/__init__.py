"""The incremental parser. Its readers are generators, which yield when they need more text."""

"""Checks that a prompt holds all of the input, and no control token that the input typed."""

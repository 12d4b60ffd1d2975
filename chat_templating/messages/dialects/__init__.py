"""A module for each way to write a conversation. Each knows its own keys, and reads one item, part or tool."""

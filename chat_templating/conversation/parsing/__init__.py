"""Moved to `chat_templating.replies`."""

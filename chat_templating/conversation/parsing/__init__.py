"""Reading a reply back into a message, by what the chat template itself writes."""

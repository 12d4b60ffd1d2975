"""Learning how a template writes a reply, from the markup around the words of probes."""

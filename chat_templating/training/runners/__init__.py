"""Running the encoder over batches: in this process, on this machine's cores, or on Ray."""

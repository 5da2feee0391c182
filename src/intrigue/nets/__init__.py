"""Networks. They take batches, and their shapes follow from the spaces."""

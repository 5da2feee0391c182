"""The training step, the drivers that feed it, and evaluation."""

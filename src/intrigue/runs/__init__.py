"""What a run keeps on disk: settings, checkpoints and logs."""

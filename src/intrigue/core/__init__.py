"""Types, protocols and arithmetic that every other part builds on."""

"""The functions and objects behind the commands."""

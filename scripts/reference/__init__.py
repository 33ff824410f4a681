"""Writes the man pages and shell completions from what `postern --help` says, so that they cannot differ from it."""

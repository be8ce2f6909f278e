"""From users' files to a store."""

"""Linear analyses of a record that several models share."""

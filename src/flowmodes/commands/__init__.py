"""One module for each sub-command, each with a `main(argv)`."""

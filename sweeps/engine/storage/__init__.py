"""A sweep's files and database, and the checks that a rerun is compatible with them."""

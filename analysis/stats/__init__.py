"""Statistics that the verdict, the tables and the figures share."""

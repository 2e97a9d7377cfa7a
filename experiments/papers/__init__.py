"""What the binaries that reproduce tables and figures share."""

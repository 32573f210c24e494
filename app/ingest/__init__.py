"""One upload, one transaction: read, group, match, save."""

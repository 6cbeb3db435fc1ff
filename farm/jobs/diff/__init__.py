"""One stored run against another."""

"""`farm run`, the nightly job."""

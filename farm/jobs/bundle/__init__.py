"""`farm bundle`: one case, packed for someone who has no farm."""

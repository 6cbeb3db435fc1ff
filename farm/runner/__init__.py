"""One case from plan to verdict, the scheduler of all boards, and the three jobs."""

AcceptanceLimits:
  unit_id: A pattern that the board's own id must match. `{serial}` stands for the serial number
  min_memory: As the kernel reports it, which is less than is fitted
  versions: A pattern for each version, such as `kernel` or `driver`
  max_temperature: In °C, over the cases and the soak
  like_tolerance: How much worse than the good units a metric may be
  soak_drift: How much worse than at its start a metric may get in a soak

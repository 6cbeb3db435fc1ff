"""The run record: typed, versioned, and the only thing that reports and history read.

A value that was not measured is None. Paths are relative to the run's folder. Fields may be added
with a default; any other change needs a new SCHEMA and a migration.
"""

from farm.results.answers import (
    AccuracyResult,
    Agreement,
    Box,
    DatasetResult,
    InputResult,
    Mistake,
    OutputSummary,
    Prediction,
)
from farm.results.base import SCHEMA, Fact, Kind, Placement, Record, Status
from farm.results.case import Attempt, CaseResult
from farm.results.checks import Check, Reason
from farm.results.conditions import Conditions, Counts, Snapshot, Trace
from farm.results.differences import Difference
from farm.results.metrics import BUILT_IN_METRICS, Latency, Layer, Metric
from farm.results.run import Acceptance, Comparison, Run, SoakPoint, Verdict, Void
from farm.results.trend import ABTest, Change, MetricPoint, MetricTrend, Trend, TrendPoint

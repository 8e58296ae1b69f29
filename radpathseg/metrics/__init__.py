"""Scores against ground truth, and sizes. docs/metrics.md defines each."""

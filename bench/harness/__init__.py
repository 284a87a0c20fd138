"""Runs the benchmarks and their peers (`run`), and draws the docs from the results (`publish`)."""

"""Summaries, signal reports, calibration and plots. Nothing here imports a framework."""

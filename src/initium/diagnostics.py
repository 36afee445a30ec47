"""See whether an initialization works: summaries, signal reports, calibration and plots."""

from initium._diagnostics.calibrate import Calibration, calibrate
from initium._diagnostics.plots import plot_histogram, plot_range, plot_signal
from initium._diagnostics.signal import Signal, signal
from initium._diagnostics.summary import Summary, summary

__all__ = [
    "Calibration",
    "Signal",
    "Summary",
    "calibrate",
    "plot_histogram",
    "plot_range",
    "plot_signal",
    "signal",
    "summary",
]

"""Pages and pictures of runs and data sets."""

from depthscene.report.page import write_report

__all__ = ["write_report"]

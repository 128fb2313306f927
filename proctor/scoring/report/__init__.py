"""One report for every protocol: a page, three spreadsheets, PDF figures and LaTeX tables."""

from proctor.scoring.report.writer import Headline, Report, write_report

__all__ = ["Headline", "Report", "write_report"]

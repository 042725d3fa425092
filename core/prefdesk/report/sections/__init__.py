"""The report's sections. Each is a function of a `ReportContext`, and may give nothing."""

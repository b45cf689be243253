"""The default estimator: networks, forest and templates, weighed source by source."""

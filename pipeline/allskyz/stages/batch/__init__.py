"""A run as jobs of a batch system."""

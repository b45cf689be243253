"""Plots, and the HTML pages that hold them."""

"""Priors: read from the user's objects, cut to their bounds, and tabulated for compiled code."""

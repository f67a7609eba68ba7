"""`ts.dist`, outside compiled functions."""

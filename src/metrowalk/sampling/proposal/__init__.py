"""The learned proposal q: its density, its draws and its fit. The fit bears on speed, not on exactness."""

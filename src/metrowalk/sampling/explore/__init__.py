"""Where the mass is: the search for modes, and the coverage check."""

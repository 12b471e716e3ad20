"""The user's density: calling it, counting the calls, and checking that its values can be believed."""

"""The run: its loop, its state, when it stops, and its verdict."""

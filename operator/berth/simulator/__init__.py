"""Runs the real core on a virtual clock: `scenario` reads files, `engine` runs them, the rest report."""

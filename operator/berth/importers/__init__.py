"""Turns commands and other schedulers' batch scripts into Jobs. See docs/submitting.md.

A dialect only parses, into a `Request`. `jobs.build` makes the Jobs, and `launcher` what their pods run.
"""

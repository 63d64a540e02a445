"""Turns the syntax of a Python function into calls of Wavefit's builder."""

"""Pickles of vectors, matrices and their types may name this module."""

from .._values.matrix import MatrixType, build

__all__ = ["MatrixType", "build"]

"""Devices, and arrays as memory on them."""

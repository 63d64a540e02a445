"""Devices, arrays and launches: what runs on the host."""

"""Runs go, cargo and ctest, and records their tests. Standard library and Python 3.8 only."""

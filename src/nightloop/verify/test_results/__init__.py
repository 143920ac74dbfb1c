"""Results test by test from any check, with a reader for each test runner."""

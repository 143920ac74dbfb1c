"""The gates that finished work must pass, one in each file."""

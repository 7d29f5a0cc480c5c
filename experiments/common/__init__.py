"""Argument parsing, process settings and output files, which all commands use."""

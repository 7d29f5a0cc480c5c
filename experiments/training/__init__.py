"""The options, data and runner of the training commands."""

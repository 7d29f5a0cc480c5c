"""The tracker interface, and its stateful wrapper."""

"""The page of `annotate`: its server, its label store and its static files."""

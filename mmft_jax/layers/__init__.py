"""Network layers shared by all models, with their platform-specific fast paths."""

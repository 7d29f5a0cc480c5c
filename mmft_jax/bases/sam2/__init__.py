"""SAM 2.1 (Ravi et al., 2024), applied to a search crop."""

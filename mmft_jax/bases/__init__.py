"""The RGB base trackers that MMFT adapts to spectral input, and the protocols that they implement."""

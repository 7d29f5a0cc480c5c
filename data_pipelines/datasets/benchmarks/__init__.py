"""The functions that the records in `datasets.layouts` refer to. No other module imports them."""

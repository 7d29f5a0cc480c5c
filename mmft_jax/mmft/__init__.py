"""MMFT: band reduction, feature fusion and the tracker."""

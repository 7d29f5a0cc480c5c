"""TransT (Chen et al., 2021), the paper's base tracker."""

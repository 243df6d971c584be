"""BOP's pose errors and recalls."""

"""Lab values to features and distances."""

"""Users' files to lab values, and back."""

"""The pages and their style sheet, as package data."""

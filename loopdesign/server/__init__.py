"""The campaign over HTTP: pages for people and a JSON API for robots."""

"""The command line: thin callers of the Campaign API."""

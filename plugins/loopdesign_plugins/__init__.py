"""The bundled labs, found by entry point like anyone else's."""

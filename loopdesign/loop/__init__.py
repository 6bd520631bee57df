"""The one loop: collect, propose, hand over."""

"""Why the models expect what they do, in the terms of the spec. Nothing here has a say in a batch."""

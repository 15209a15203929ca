"""The operator, and the two servers that run apart from it. `leader.Leader` is where the parts meet."""

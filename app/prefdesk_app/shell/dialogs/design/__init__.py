"""The tabs of the project settings on which a lead writes questions and tags, and tries them."""

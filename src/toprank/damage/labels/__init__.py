"""Label data: the store, matching labels to buildings, and merging them."""

"""The labelling tool: active learning, the queue, the server and its page."""

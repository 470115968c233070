"""Where inputs come from. Each source resolves what the user named to single files."""

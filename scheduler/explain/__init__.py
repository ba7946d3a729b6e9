"""Records of scheduling attempts, and their forms as annotations, JSON and log lines."""

"""The command line: flags become configs, and configs one library call."""

"""The same training steps in other frameworks. Only child processes import the frameworks."""

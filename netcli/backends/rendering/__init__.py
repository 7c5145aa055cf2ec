"""What the compiling backends share in writing a kernel's Python source."""

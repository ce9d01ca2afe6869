"""Files and processes that stay in order after a kill or on a full disk, on Linux, macOS and Windows."""

"""What crosses between a front end and a worker: versioned JSON, and files named by their hash."""

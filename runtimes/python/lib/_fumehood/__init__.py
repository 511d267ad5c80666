"""What makes CPython start at once in the sandbox and behave there as it does on Linux."""

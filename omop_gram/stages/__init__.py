"""One verb a module. These functions are the Python API, and the commands only call them."""

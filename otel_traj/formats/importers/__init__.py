"""One module for each format that `import` and `convert` read. `registry.py` lists them."""

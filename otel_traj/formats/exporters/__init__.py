"""One module for each format that `export` and `convert` write. `registry.py` lists them."""

"""Config loading and the MMEngine components. Importing `mmvp.plugin` registers them."""

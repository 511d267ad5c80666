"""Where IPython defines what `IPython.display` offers, and where older notebooks import it from."""

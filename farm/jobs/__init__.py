"""The jobs: which cases run, in what order, and what is concluded from them."""

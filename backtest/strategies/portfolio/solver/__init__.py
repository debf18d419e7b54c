"""The weights that limits allow, and the best of them."""

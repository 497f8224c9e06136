"""Independent checks and models of the product's guarantees."""

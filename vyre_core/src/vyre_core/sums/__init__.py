"""How a device adds floats so that the order does not matter: as integers, a digit at a time."""

"""Where data lives: on the device behind handles and arrays, or borrowed from the host."""

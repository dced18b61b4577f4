"""Plans, and the devices that they are made for. This layer holds only data."""

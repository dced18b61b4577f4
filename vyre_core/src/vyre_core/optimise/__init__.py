"""What can be proved about programs and plans, and the faster forms that follow from it."""

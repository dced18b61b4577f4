"""From steps to the steps of their adjoint, with the checkpoints that those need."""

"""From a program to the programs of its adjoint. Nothing here knows of arrays or backends."""

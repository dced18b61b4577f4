"""The checks for races and for NaNs. `nans` has the second.

The race checker is a machine that checks each access as it is made.

`races` names an access with a number from `stamps`, finds its bytes through `regions`, and asks
their `history` whether it races. `reports` words the error.
"""

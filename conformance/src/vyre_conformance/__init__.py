"""The suite that shows a Vyre backend gives the right bits.

pytest --pyargs vyre_conformance --vyre-backend cuda
"""

"""The intermediate representation: what a program is, and which programs are valid."""

"""`python -m splitred`."""

from splitred.cli import main

main(prog_name="splitred")

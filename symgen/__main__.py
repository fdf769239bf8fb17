"""`python -m symgen` is the `symgen` command."""

from symgen.cli import main

if __name__ == "__main__":
    main(prog_name="symgen")

"""`python -m mixcor_ppl` is the `mixcor` command."""

from .cli import main

if __name__ == "__main__":
    main()

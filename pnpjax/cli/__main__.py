"""`python -m pnpjax.cli` is the `pnpjax` command."""

from pnpjax.cli.app import main

if __name__ == "__main__":
    main()

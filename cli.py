"""Run the `loopdesign` command from a checkout: `python cli.py --help`."""

from loopdesign.commands.app import main

if __name__ == "__main__":
    main()

"""The spark-submit entry point for the silver layer. It takes the arguments of `sluice silver`."""

import sys

from sluice.pipelines.cli.main import main_and_exit

if __name__ == "__main__":
    main_and_exit(["silver", *sys.argv[1:]])

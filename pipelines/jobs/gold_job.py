"""The spark-submit entry point for the gold layer. It takes the arguments of `sluice gold`."""

import sys

from sluice.pipelines.cli.main import main_and_exit

if __name__ == "__main__":
    main_and_exit(["gold", *sys.argv[1:]])

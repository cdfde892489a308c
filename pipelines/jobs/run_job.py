"""The spark-submit entry point for all three layers. It takes the arguments of `sluice run`."""

import sys

from sluice.pipelines.cli.main import main_and_exit

if __name__ == "__main__":
    main_and_exit(["run", *sys.argv[1:]])

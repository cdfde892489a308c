"""The spark-submit entry point for the bronze layer. It takes the arguments of `sluice bronze`."""

import sys

from sluice.pipelines.cli.main import main_and_exit

if __name__ == "__main__":
    main_and_exit(["bronze", *sys.argv[1:]])

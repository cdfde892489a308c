"""console."""

from argparse import Namespace
from importlib.util import find_spec

from sluice.lakehouse.errors import SluiceError
from sluice.pipelines.cli.commands.running import options_of


def console(arguments: Namespace) -> int:
    if not (find_spec("flask") and find_spec("waitress")):
        raise SluiceError("The console is an extra. Add it from Sluice's folder with: pip install '.[console]'")
    from sluice.quarantine.console.served import Served
    from sluice.quarantine.console.server import serve

    serve(Served(arguments.contract, options_of(arguments)), arguments.host, arguments.port)
    return 0

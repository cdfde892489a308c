"""All feeds of a folder."""

from flask import g, render_template

from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.errors import SluiceError
from sluice.pipelines.observe.status import FeedStatus, feed_status
from sluice.quarantine.console.graph import graph_of


def feeds() -> str:
    def status(contract: Contract) -> FeedStatus | str:
        try:
            return feed_status(g.served.lake_of(contract), 1)
        except SluiceError as error:
            return str(error)

    project = g.served.project()
    states = {contract.feed: status(contract) for contract in project.contracts}
    return render_template("feeds.html", project=project, states=states, graph=graph_of(project.contracts))

from contextlib import ExitStack

import pytest
from serving import Client, running, token_for

from remit.server import SideChannel, application


@pytest.fixture
def serve():
    """Serves an agent, and returns a function that signs someone in to it."""
    with ExitStack() as stack:

        def start(agent, **options):
            url = stack.enter_context(running(application(agent, **{"side_channel": SideChannel()} | options)))

            def sign_in(*who, **more):
                return stack.enter_context(Client(url, token_for(*who, **more)))

            sign_in.url = url
            return sign_in

        yield start

from contextlib import ExitStack, closing

import pytest

from tests.support.destination import Destination


@pytest.fixture
def destination():
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(closing(Destination(*arguments, **options)))

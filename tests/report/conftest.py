import pytest

from tests.support.browser import chromium


@pytest.fixture(scope="package")
def browser():
    with chromium():
        yield

import pytest

import delegate


@pytest.fixture
def installed():
    delegate.install(selection="all")
    yield
    delegate.uninstall()

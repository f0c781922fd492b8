"""The examples in the last release's docs still run."""

import sys
from pathlib import Path

import pytest

from tests.support import earlier, guides

PAGES = guides.pages(earlier.source(earlier.LAST_RELEASE))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_each_page(page, tmp_path):
    guides.add_users_files(page, tmp_path)
    guides.run_page(page, tmp_path, guides.user_environment(Path(sys.executable).parent, tmp_path))

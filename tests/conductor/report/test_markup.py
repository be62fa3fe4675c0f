"""What a message quotes is set as code, and is text all the same."""

import pytest

from weatherproof.conductor.report.markup import sentence


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("`a < b` and `c`", "<code>a &lt; b</code> and <code>c</code>"),
        ("`</code><img src=x>`", "<code>&lt;/code&gt;&lt;img src=x&gt;</code>"),
        ("one ` here\nand ` there", "one ` here\nand ` there"),
    ],
)
def test_backticks_become_code(text, shown):
    assert sentence(text) == shown

"""Checks the page in a tab on a light desktop and a dark phone."""

from tests.support.browser import assert_accessible, expect

LAYOUTS = (("dark", 360), ("light", 1280))


async def assert_usable_in_each_layout(tab):
    """Assert that the page fits, is accessible, and shows untrusted markup only as text."""
    await expect(tab.locator("main img, main script, a[href^=javascript]")).to_have_count(0)
    for scheme, width in LAYOUTS:
        await tab.emulate_media(color_scheme=scheme)
        await tab.set_viewport_size({"width": width, "height": 800})
        assert await tab.evaluate("document.documentElement.scrollWidth") <= width
        await assert_accessible(tab)

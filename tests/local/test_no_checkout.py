import pytest

from app.local.checkout import LocalCheckout, NoCheckoutError


async def test_find_on_regular_file_raises_no_checkout_error(tmp_path):
    (tmp_path / "file").touch()

    with pytest.raises(NoCheckoutError, match="cannot be entered"):
        await LocalCheckout.find(tmp_path / "file")

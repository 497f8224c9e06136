from app.text.description_notice import remove_notice, set_notice


def test_set_notice_replaces_previous_notice():
    body = set_notice("Text.", "Waiting.").replace("\n", "\r\n")

    assert set_notice(body, "Passed.") == set_notice("Text.", "Passed.")


def test_remove_notice_restores_description():
    assert remove_notice(set_notice("Text.", "Passed.")) == "Text."

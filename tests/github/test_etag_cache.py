from app.github.reads.etag_cache import PAGE_SIZE, EtagCache


async def test_listing_after_token_renewal_gets_200_but_reports_no_change(github, repo, api):
    cache = EtagCache()
    path = api.get_api_path("/git/matching-refs/heads")
    assert await cache.list_if_changed(api.read_client, path)

    github.expire_tokens()
    results = [await cache.list_if_changed(api.read_client, path) for _ in range(2)]

    assert results == [None, None]
    assert [call.status for call in github.calls[-2:]] == [200, 304]


async def test_last_pages_find_review_after_full_first_page(repo, api):
    maintainer = repo.add_user("maintainer", role="write")
    pull = await maintainer.open_pull("topic", {"a": "1"})
    for number in range(PAGE_SIZE):
        await maintainer.review(pull, str(number))
    cache = EtagCache()
    path = api.get_api_path(f"/pulls/{pull.number}/reviews")
    await cache.list_last_pages_if_changed(api.read_client, path)

    await maintainer.review(pull, "Newest")
    reviews = await cache.list_last_pages_if_changed(api.read_client, path)

    assert [review["body"] for review in reviews] == ["Newest"]

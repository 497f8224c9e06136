"""Releases and their assets."""

from urllib.parse import quote

from app.demo.github.payloads import Json, accounts, format_timestamp
from app.demo.github.state.accounts import format_node_id
from app.demo.github.state.releases import SimulatedAsset, SimulatedRelease
from app.demo.github.state.repository import SimulatedRepository


def render_release(repo: SimulatedRepository, record: SimulatedRelease) -> Json:
    url = f"{repo.url}/releases/{record.id}"
    return {
        "id": record.id,
        "node_id": format_node_id("RE", record.id),
        "url": url,
        "html_url": f"{repo.html_url}/releases/tag/{_get_url_segment(record)}",
        "assets_url": f"{url}/assets",
        "upload_url": f"{url}/assets{{?name,label}}",
        "tarball_url": None if record.draft else f"{repo.url}/tarball/{_get_url_segment(record)}",
        "zipball_url": None if record.draft else f"{repo.url}/zipball/{_get_url_segment(record)}",
        "tag_name": record.tag,
        "target_commitish": record.target,
        "name": record.name,
        "body": record.body,
        "draft": record.draft,
        "prerelease": record.prerelease,
        "immutable": record.immutable,
        "created_at": format_timestamp(record.created_at),
        "published_at": format_timestamp(record.published_at),
        "author": accounts.render_user(repo.site, record.author),
        "assets": [_render_asset(repo, record, asset) for asset in record.assets],
    }


def _get_url_segment(record: SimulatedRelease) -> str:
    return f"untagged-{record.id}" if record.draft else quote(record.tag)


def _render_asset(
    repo: SimulatedRepository, record: SimulatedRelease, asset: SimulatedAsset
) -> Json:
    return {
        "id": asset.id,
        "node_id": format_node_id("RA", asset.id),
        "url": f"{repo.url}/releases/assets/{asset.id}",
        "browser_download_url": (
            f"{repo.html_url}/releases/download/{_get_url_segment(record)}/{quote(asset.name)}"
        ),
        "name": asset.name,
        "label": None,
        "state": asset.state,
        "content_type": "application/octet-stream",
        "size": asset.size,
        "digest": None,
        "download_count": 0,
        "created_at": format_timestamp(asset.created_at),
        "updated_at": format_timestamp(asset.created_at),
        "uploader": accounts.render_user(repo.site, asset.uploader),
    }

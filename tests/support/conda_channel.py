"""A conda channel on loopback, with tiny packages whose programs print their own version."""

import hashlib
import io
import json
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PREFIX_PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"


class CondaChannel:
    def __init__(self, url):
        self.url = url
        self.downloads = []  # The file name of each requested package.
        self.archives = {}
        self._records = {}

    def add_package(self, name, version, *programs, files=None, depends=()):
        """Each of `programs` prints "NAME VERSION PREFIX"."""
        script = f"#!/bin/sh\necho {name} {version} {PREFIX_PLACEHOLDER}\n"
        files = {f"bin/{program}": script for program in programs} | (files or {})
        record = {
            "name": name,
            "version": version,
            "build": "0",
            "build_number": 0,
            "depends": list(depends),
            "subdir": "noarch",
            "noarch": "generic",
        }
        paths = [
            {
                "_path": path,
                "path_type": "hardlink",
                "file_mode": "text",
                "prefix_placeholder": PREFIX_PLACEHOLDER,
            }
            for path in files
        ]
        archive = _build_archive(
            {
                "info/index.json": json.dumps(record),
                "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}),
                **files,
            }
        )
        file_name = f"{name}-{version}-0.tar.bz2"
        self.archives[file_name] = archive
        checksums = {"sha256": hashlib.sha256(archive).hexdigest(), "size": len(archive)}
        self._records[file_name] = record | checksums

    def handle_request(self, path):
        """Return the body for `path`, or None if it is not found."""
        subdir, file_name = path.split("/")[-2:]
        if file_name == "repodata.json":
            records = self._records if subdir == "noarch" else {}
            return json.dumps({"info": {"subdir": subdir}, "packages": records}).encode()
        if file_name in self.archives:
            self.downloads.append(file_name)
        return self.archives.get(file_name)


def _build_archive(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as tar:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(text)
            member.mode = 0o755
            tar.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


@contextmanager
def serve_conda_channel():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = channel.handle_request(self.path)
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body or b"")

        do_HEAD = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        channel = CondaChannel(f"http://127.0.0.1:{server.server_port}/channel")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield channel
        finally:
            server.shutdown()

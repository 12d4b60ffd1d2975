"""A small Hub on the loopback interface, for the real huggingface_hub client to talk to."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import huggingface_hub
import pytest
from huggingface_hub import constants
from huggingface_hub.hf_api import api
from huggingface_hub.utils._http import default_client_factory

from chat_templating.storage.hub import httpx

OWNER_TOKEN, OTHER_TOKEN = "hf_madeUpOwnerToken", "hf_madeUpOtherToken"
USERS = {OWNER_TOKEN: "owner", OTHER_TOKEN: "other"}


@dataclass
class Commit:
    sha: str
    files: dict
    parent: str | None = None
    changed: tuple = ()
    title: str = ""
    description: str = ""


@dataclass
class Repo:
    commits: dict = field(default_factory=dict)
    refs: dict = field(default_factory=dict)

    def at(self, revision="main"):
        return self.commits.get(self.refs.get(revision, revision))

    def commit(self, changes, ref="main", parent=None, **details):
        parent = parent or self.at(ref) or self.at()
        merged = (parent.files if parent else {}) | changes
        files = {name: content for name, content in merged.items() if content is not None}
        sha = hashlib.sha1(repr((len(self.commits), files)).encode()).hexdigest()
        self.commits[sha] = Commit(sha, files, parent and parent.sha, tuple(sorted(changes)), **details)
        self.refs[ref] = sha
        return self.commits[sha]


class Refusal(Exception):
    def __init__(self, status, code="", message=""):
        self.reply = status, {"error": message or code}, {"X-Error-Code": code, "X-Error-Message": message or code}


class Hub(ThreadingHTTPServer):
    """`before` maps an action's name, such as "commit", to a function that runs once just before it.

    While `outage` is a status, every request gets it.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.outage = None
        self.repos, self.requests, self.before, self.bytes_sent = {}, [], {}, 0

    def add(self, repo_id, folder):
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        self.repos[repo_id] = Repo()
        self.repos[repo_id].commit(files)
        return self.repos[repo_id]

    def downloads(self):
        return {path.split("/", 5)[5] for method, path in self.requests if method == "GET" and "/resolve/" in path}


def hang_up():
    raise ConnectionAbortedError


def blob_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    ROUTES = (
        ("create", r"/api/repos/create"),
        ("validate", r"/api/validate-yaml"),
        ("tree", r"/api/models/([^/]+/[^/]+)/tree/([^/]+)(?:/(.+))?"),
        ("paths_info", r"/api/models/([^/]+/[^/]+)/paths-info/([^/]+)"),
        ("preupload", r"/api/models/([^/]+/[^/]+)/preupload/([^/]+)"),
        ("commit", r"/api/models/([^/]+/[^/]+)/commit/([^/]+)"),
        ("info", r"/api/models/([^/]+(?:/[^/]+)?)(?:/revision/([^/]+))?"),
        ("resolve", r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)"),
    )

    def answer(self):
        url = urlsplit(self.path)
        self.query = parse_qs(url.query)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, url.path))
        try:
            status, content, headers = self.route(url.path)
        except ConnectionAbortedError:
            return
        except Refusal as refusal:
            status, content, headers = refusal.reply
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), "Content-Type": "application/json", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.server.bytes_sent += len(content)
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = answer

    def log_message(self, *arguments):
        pass

    def route(self, path):
        if self.server.outage:
            raise Refusal(self.server.outage)
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if token and token not in USERS:
            raise Refusal(401, message="Invalid credentials in Authorization header")
        self.user = USERS.get(token)
        for action, pattern in self.ROUTES:
            if match := re.fullmatch(pattern, path):
                self.server.before.pop(action, lambda: None)()
                return getattr(self, action)(*(group and unquote(group) for group in match.groups()))
        raise Refusal(404)

    def find(self, repo_id, revision):
        if repo_id not in self.server.repos:
            raise Refusal(404 if self.user else 401, "RepoNotFound")
        if not (commit := self.server.repos[repo_id].at(revision or "main")):
            raise Refusal(404, "RevisionNotFound")
        return commit

    def find_for_writing(self, repo_id, revision):
        commit = self.find(repo_id, revision)
        if not self.user:
            raise Refusal(401, message="Unauthorized")
        if self.user != repo_id.split("/")[0] and "create_pr" not in self.query:
            raise Refusal(403, message="Forbidden: pass create_pr=1 as a query parameter")
        return commit

    def info(self, repo_id, revision):
        commit = self.find(repo_id, revision)
        return 200, {"id": repo_id, "sha": commit.sha, "siblings": [{"rfilename": name} for name in commit.files]}, {}

    def entries(self, repo_id, revision):
        files = self.find(repo_id, revision).files
        return [{"type": "file", "path": name, "size": len(data), "oid": blob_id(data)} for name, data in files.items()]

    def tree(self, repo_id, revision, folder):
        entries = [entry for entry in self.entries(repo_id, revision) if entry["path"].startswith(folder or "")]
        if folder and not entries:
            raise Refusal(404, "EntryNotFound")
        return 200, entries, {}

    def paths_info(self, repo_id, revision):
        return 200, [entry for entry in self.entries(repo_id, revision) if entry["path"].encode() in self.body], {}

    def resolve(self, repo_id, revision, name):
        commit = self.find(repo_id, revision)
        if name not in commit.files:
            return 404, {}, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit.sha}
        content = commit.files[name]
        headers = {"ETag": f'"{blob_id(content)}"', "X-Repo-Commit": commit.sha}
        if span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            return 206, content[int(span[1]) : int(span[2]) + 1], headers
        return 200, content, headers

    def create(self):
        request = json.loads(self.body)
        repo_id = f"{request.get('organization') or self.user}/{request['name']}"
        if repo_id not in self.server.repos:
            self.server.repos[repo_id] = Repo()
            self.server.repos[repo_id].commit({})
        return 200, {"url": f"{self.server.url}/{repo_id}"}, {}

    def validate(self):
        return 200, {"errors": [], "warnings": []}, {}

    def preupload(self, repo_id, revision):
        known = {name: blob_id(content) for name, content in self.find_for_writing(repo_id, revision).files.items()}
        paths = [entry["path"] for entry in json.loads(self.body)["files"]]
        modes = [
            {"path": path, "uploadMode": "regular", "shouldIgnore": False, "oid": known.get(path)} for path in paths
        ]
        return 200, {"files": modes}, {}

    def commit(self, repo_id, revision):
        head, repo = self.find_for_writing(repo_id, revision), self.server.repos[repo_id]
        header, *operations = (json.loads(line)["value"] for line in self.body.splitlines())
        parent, is_pr = repo.at(header.get("parentCommit", head.sha)), "create_pr" in self.query
        if parent is not head and not is_pr:
            raise Refusal(412, message="A commit has happened since. Please refresh and try again.")
        changes = {op["path"]: base64.b64decode(op["content"]) if "content" in op else None for op in operations}
        if any(content is None and name not in parent.files for name, content in changes.items()):
            raise Refusal(404, "EntryNotFound", "A file with this name doesn't exist")
        number = 1 + sum(ref.startswith("refs/pr/") for ref in repo.refs)
        ref = f"refs/pr/{number}" if is_pr else revision
        sha = repo.commit(changes, ref, parent, title=header["summary"], description=header["description"]).sha
        page = f"{self.server.url}/{repo_id}"
        return (
            200,
            {"commitOid": sha, "commitUrl": f"{page}/commit/{sha}", "pullRequestUrl": f"{page}/discussions/{number}"},
            {},
        )


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Points the client at a new loopback Hub, with an empty cache, logged in as `owner`."""
    server = Hub()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-saved-token"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(api, "endpoint", server.url)
    monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)
    monkeypatch.setenv("HF_TOKEN", OWNER_TOKEN)

    def stay_on_loopback(request):
        if not str(request.url).startswith(server.url + "/"):
            pytest.fail(f"A request to {request.url} was about to leave the test's Hub.")

    huggingface_hub.set_client_factory(
        lambda: httpx.Client(event_hooks={"request": [stay_on_loopback]}, trust_env=False)
    )
    yield server
    huggingface_hub.set_client_factory(default_client_factory)
    server.shutdown()
    server.server_close()

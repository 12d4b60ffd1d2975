"""Files, data and addresses. Every address is that of a server which the test starts."""

import base64
import io
import os
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import soundfile
from PIL import Image

from chat_templating import MediaSources
from chat_templating.errors import ChatTemplateError, MediaError
from chat_templating.messages.media import media_part
from chat_templating.multimodal.cache import MediaCache
from chat_templating.multimodal.opening import Opener
from tests.multimodal.processors import TENSORS, image, picture, plain_tiny, tiny, user


def encoded(source, form="PNG", **options):
    file = io.BytesIO()
    source.save(file, form, **options)
    return file.getvalue()


PNG = encoded(picture())
BASE64 = base64.b64encode(PNG).decode()


def pixels(source, **settings):
    return tiny(**settings).apply_chat_template([user("Look", image(source))], **TENSORS)["pixel_values"]


def refused(reason):
    return pytest.raises(MediaError, match=rf"The image in messages\[0\].content\[1\] cannot be used: .*{reason}")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        route, _, target = self.path[1:].partition("?")
        with suppress(OSError):
            if route == "slow-headers":
                self._drip(b"HTTP/1.0 200 OK\r\nX-Slow: ")
                return
            self.send_response({"redirect": 302, "loop": 302, "missing": 404}.get(route, 200))
            self.send_header("Location", target or self.path)
            self.end_headers()
            if route == "slow-body":
                self._drip(b"")
            self.wfile.write(bytes(100_000) if route == "large" else PNG)

    def _drip(self, start):
        self.wfile.write(start)
        while not self.server.is_done.wait(0.05):
            self.wfile.write(b"a")

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.is_done = [], threading.Event()
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.is_done.set()
            server.shutdown()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving() as started:
        yield started


@pytest.fixture
def file(tmp_path):
    (tmp_path / "allowed").mkdir()
    (path := tmp_path / "allowed" / "a picture.png").write_bytes(PNG)
    return path


def test_each_kind_of_source_gives_the_same_pixels(file, server):
    sources = [PNG, BASE64, f"data:image/png;base64,{BASE64}", file, str(file), file.as_uri(), np.array(picture())]
    sources += [{"bytes": PNG, "path": None}, {"bytes": None, "path": str(file)}, f"{server.url}/redirect?/picture"]
    for source in sources:
        assert pixels(source).equal(pixels(picture()))


def test_a_photo_is_turned_and_converted_as_in_transformers(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    (path := tmp_path / "photo.jpg").write_bytes(encoded(picture().convert("L"), "JPEG", exif=exif))
    assert pixels(str(path)).equal(
        plain_tiny().apply_chat_template([user(image(str(path)))], **TENSORS)["pixel_values"]
    )


def test_only_a_media_part_is_opened_and_only_for_ids(server):
    processor, url = tiny(), f"{server.url}/picture"
    processor.apply_chat_template([user(url), {"role": "assistant", "content": url, "image": url}], **TENSORS)
    assert "<image>" in processor.apply_chat_template([user(image(url))])
    assert server.asked == []


@pytest.mark.parametrize(
    "settings",
    [{"locked": True}, {"media_sources": "data"}, {"locked": True, "media_sources": MediaSources(timeout=5)}],
)
def test_only_data_is_allowed(settings, file, server):
    assert pixels(BASE64, **settings).equal(pixels(PNG, **settings))
    for source in (file, str(file), file.as_uri(), {"path": str(file)}, str(file.with_name("absent.png"))):
        with refused("in no folder that media_sources allows"):
            pixels(source, **settings)
    with refused("no host that media_sources allows"):
        pixels(f"{server.url}/picture", **settings)
    with refused("no host that media_sources allows"):
        chat = [user("Look", {"type": "image"})]
        tiny(**settings).apply_chat_template(chat, images=[f"{server.url}/picture"], **TENSORS)
    assert server.asked == []


def test_links_and_dots_do_not_leave_the_folders(file, tmp_path):
    settings = {"locked": True, "media_sources": MediaSources(folders=file.parent)}
    (tmp_path / "allowed-not").mkdir()
    (outside := tmp_path / "allowed-not" / "other.png").write_bytes(PNG)
    (link := file.with_name("link.png")).symlink_to(outside)
    assert pixels(file, **settings).equal(pixels(PNG))
    for source in (outside, link, f"{file.parent}/../allowed-not/other.png"):
        with refused("in no folder"):
            pixels(source, **settings)


def test_a_redirect_does_not_leave_the_hosts(server):
    settings = {"locked": True, "media_sources": MediaSources(hosts=[server.host])}
    assert pixels(f"{server.url}/redirect?/picture", **settings).equal(pixels(PNG))
    with serving() as other:
        for url in (f"{server.url}/redirect?{other.url}/picture", f"http://{server.host}@{other.host}/picture"):
            with refused("no host that media_sources allows"):
                pixels(url, **settings)
        assert other.asked == []


def test_hosts_are_matched_whole():
    allowed = MediaSources(hosts=["Example.com", "*.example.org"])
    names = ["example.com", "a.example.org", "a.example.com", "example.com.example.net", "aexample.org"]
    assert [allowed.allows_host(name, 443) for name in names] == [True, True, False, False, False]


@pytest.mark.parametrize("route", ["slow-body", "slow-headers"])
def test_a_slow_server_is_given_up(route, server):
    with refused("took over 0.3 seconds"):
        pixels(f"{server.url}/{route}", media_sources=MediaSources(timeout=0.3))
    deadline = time.monotonic() + 10
    while any(thread.name == "chat-templating-fetch" for thread in threading.enumerate()):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("route", "reason"),
    [("large", "more than 50,000 bytes"), ("missing", "status 404"), ("loop", "more than 10 times")],
)
def test_a_failed_fetch_says_why(route, reason, server):
    with refused(reason):
        pixels(f"{server.url}/{route}", media_sources=MediaSources(max_bytes=50_000))


def test_broken_missing_and_huge_images_are_named(file, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.png")
    cases = [
        (PNG[: len(PNG) // 2], "truncated"),
        (b"no picture", "none of the formats"),
        (encoded(picture(), "EPS"), "none of the formats"),
        (str(tmp_path / "absent.png"), "there is no file"),
        (pipe, "there is no file"),
        (7, "no image"),
        (encoded(Image.new("1", (2000, 1))), "no side may be 200 times"),
        (encoded(Image.new("1", (3000, 3000))), "3000 by 3000 pixels"),
        (Image.new("1", (3000, 3000)), "3000 by 3000 pixels"),
    ]
    for source, reason in cases:
        with refused(reason):
            pixels(source, media_sources=MediaSources(max_pixels=10**6))
    for source in (file, PNG, BASE64):
        with refused("more than 100 bytes"):
            pixels(source, media_sources=MediaSources(max_bytes=100))


@pytest.mark.parametrize("setting", ["files", ["pictures"], {"folder": "a"}, {"timeout": 0}, {"hosts": ["https://a/"]}])
def test_a_wrong_setting_is_refused(setting):
    with pytest.raises(ChatTemplateError, match="media_sources"):
        tiny(media_sources=setting)


def opened(kind, source, **limits):
    opener = Opener(MediaSources(**limits), MediaCache(0), 16_000)
    try:
        return opener.open(media_part(kind, source, "part"))
    finally:
        opener.close()


def test_sound_is_brought_to_the_models_rate():
    samples, file = np.sin(np.arange(8000) / 5).astype("float32"), io.BytesIO()
    soundfile.write(file, samples, 8000, format="FLAC")
    assert (
        len(opened("audio", file.getvalue()))
        == len(opened("audio", {"array": samples, "sampling_rate": 8000}))
        == 16_000
    )
    with pytest.raises(MediaError, match="lasts 1 seconds"):
        opened("audio", file.getvalue(), max_seconds=0.5)
    with pytest.raises(MediaError, match="The audio in part cannot be used"):
        opened("audio", b"no sound")


def test_the_channels_of_a_sound_file_are_mixed():
    samples, file = np.sin(np.arange(1001) / 5).astype("float32"), io.BytesIO()
    soundfile.write(file, np.stack([samples, samples * 0], axis=1), 44_100, format="WAV", subtype="FLOAT")
    sound = opened("audio", file.getvalue())
    assert sound.dtype == np.float32 and len(sound) == 364
    np.testing.assert_allclose(sound[:363], opened("audio", {"array": samples / 2, "sampling_rate": 44_100}), atol=1e-3)


def test_a_videos_frames_obey_the_same_rules(file):
    assert [frame.size for frame in opened("video", [PNG, picture()], folders=())] == [(64, 48)] * 2
    for source in (file, [PNG, file]):
        with pytest.raises(MediaError, match="in no folder"):
            opened("video", source, folders=())

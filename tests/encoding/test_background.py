import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from chat_templating.encoding.background import BackgroundBuild


def in_a_loop(use):
    async def serve():
        use()

    asyncio.run(serve())


def in_a_thread(use):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(use).result()


@pytest.mark.parametrize("serve", [in_a_loop, in_a_thread])
def test_a_server_never_waits_for_the_build(serve):
    background, may_end, builds = BackgroundBuild(), threading.Event(), []

    def build():
        builds.append(may_end.wait(10))

    serve(lambda: [background.count(1, build) for _ in range(100)])
    assert not background.is_done
    may_end.set()
    background.finish(build)
    assert builds == [True]


def test_a_script_in_a_loop_waits_once():
    background, builds = BackgroundBuild(), []
    for uses in range(1, 17):
        background.count(1, lambda: builds.append(None))
        assert uses >= 4 or not builds
    assert background.is_done
    assert len(builds) == 1

"""Real images for tests, made without a registry."""

import io
import tarfile
import uuid
from contextlib import contextmanager

from leakgym.core.cache import Cache
from leakgym.sandbox.building import RuntimeSpec, build_runtime
from leakgym.sandbox.docker.tools_image import tools_image
from tests.support.needs import need_docker


def base_image():
    """bash, common tools, git, and Python with pytest in /opt/venv."""
    need_docker()
    cache = Cache.open()
    return tools_image(build_runtime(RuntimeSpec(), cache), cache)


@contextmanager
def image_with(contents, workdir="/testbed", variables=()):
    """The name of an image that adds `contents`, host files or folders by their path in the image, to the base."""
    layer, name = io.BytesIO(), f"test-{uuid.uuid4().hex[:12]}"
    with tarfile.open(fileobj=layer, mode="w") as archive:
        for place, source in contents.items():
            archive.add(source, place.lstrip("/"))
    with base_image().container() as container:
        container.put_archive("/", layer.getvalue())
        changes = [f"WORKDIR {workdir}", 'ENTRYPOINT [""]', 'CMD ["bash"]', *(f"ENV {pair}" for pair in variables)]
        container.commit(name, changes=changes)
    try:
        yield name
    finally:
        need_docker().api.remove_image(name, force=True)

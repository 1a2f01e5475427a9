"""Where the cache is. Free of torch, so that listing and cleaning start quickly."""

from depthscene.storage import Location, home


def cache_root() -> Location:
    return home() / "cache" / "encoded"

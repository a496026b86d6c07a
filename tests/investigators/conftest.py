from tests.support.agents import bench  # noqa: F401

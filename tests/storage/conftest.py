from tests.storage.loopback_hub import hub

__all__ = ["hub"]

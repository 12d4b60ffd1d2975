"""Chats with images, sound and video: our template and our ids, around a processor's own call."""

from chat_templating.multimodal.sources import MediaSources

__all__ = ["MediaSources"]

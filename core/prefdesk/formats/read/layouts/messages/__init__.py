"""Conversations as each tool writes them, rewritten as OpenAI-style messages."""

from prefdesk.domain.steps import is_unweighted
from prefdesk.formats.read.containers.chat_shapes import is_chat, is_message
from prefdesk.formats.read.layouts.messages.chat import (
    as_chat,
    conversation,
    is_transcript,
    transcript_messages,
    with_system,
)
from prefdesk.formats.read.layouts.messages.cutting import (
    repeats,
    same,
    split_opening,
    split_shared,
    weighted_runs,
)
from prefdesk.formats.read.layouts.messages.details import lift_details
from prefdesk.formats.read.layouts.messages.exchange import with_chats_read
from prefdesk.formats.read.layouts.messages.finish_reasons import is_cut_off, is_token_limit
from prefdesk.formats.read.layouts.messages.images import with_audio, with_images
from prefdesk.formats.read.layouts.messages.tools import tool_call, tool_schemas

__all__ = [
    "as_chat",
    "conversation",
    "is_chat",
    "is_cut_off",
    "is_message",
    "is_token_limit",
    "is_transcript",
    "is_unweighted",
    "lift_details",
    "repeats",
    "same",
    "split_opening",
    "split_shared",
    "tool_call",
    "tool_schemas",
    "transcript_messages",
    "weighted_runs",
    "with_audio",
    "with_chats_read",
    "with_images",
    "with_system",
]

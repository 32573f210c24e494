"""A client that stops in the middle of a request's body is not waited for."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.types import Message, Receive


def impatient(receive: Receive, seconds: float) -> Receive:
    is_complete = False

    async def receive_in_time() -> Message:
        nonlocal is_complete
        try:
            # After the body, a streamed reply listens here for the client's leaving, which may take any time.
            async with asyncio.timeout(None if is_complete else seconds):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, headers={"Connection": "close"}) from None
        is_complete = not message.get("more_body")
        return message

    return receive_in_time

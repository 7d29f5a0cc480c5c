"""Serves an application on the loopback interface."""

import socket
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from mmft_jax.errors import InputError

HOST = "127.0.0.1"
_DEFAULT_PORT = 8750
_MAX_PORT = 65_535
_KEEP_ALIVE_SECONDS = 60


def open_socket(port: int | None) -> socket.socket:
    """Listens on `port`. If it is None, on the default port or else a free one, and if it is 0, on a free one.

    Raises:
        InputError: If `port` is invalid or in use.
    """
    if port is None:
        with suppress(InputError):
            return open_socket(_DEFAULT_PORT)
        return open_socket(0)
    if not 0 <= port <= _MAX_PORT:
        raise InputError(f"`port` must be from 0 to {_MAX_PORT}, got {port}")
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"cannot listen on `port={port}`: {error.strerror}") from error
    # Connections inherit it. Otherwise a small response waits 40 ms for the client's acknowledgement of its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(app: ASGIApp) -> uvicorn.Server:
    """Returns a server for `run(sockets=...)`. It has no access log, which would record the token."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
    return uvicorn.Server(config)

"""The options of the backend `dask`."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, Field

TIMEOUT = 10.0


class DaskOptions(BaseModel):
    """`address` is a scheduler's, and `client` a `distributed.Client`; neither means local.

    `inner` names the backend that the worker opens, and `worker` gives that worker's name or
    address. A scheduler or a worker that is silent for `timeout` seconds is taken for dead.
    """

    address: str | None = Field(default=None, min_length=1)
    client: Any = None
    inner: str | None = None
    worker: str | int | None = None
    timeout: float = Field(default=TIMEOUT, gt=0, allow_inf_nan=False)

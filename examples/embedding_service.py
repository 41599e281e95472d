"""An embedding service. All requests share one session, and none blocks the event loop.

pip install fastapi uvicorn huggingface_hub tokenizers
uvicorn --factory examples.embedding_service:create_app
curl localhost:8000/embed --json '{"texts": ["Hello", "Goodbye"]}'
"""

import asyncio
from typing import Annotated

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel, Field

from examples.embedder import Embedder

MOST_TEXTS = 64
MOST_CHARACTERS = 10_000
DEADLINE_SECONDS = 30.0


class Request(BaseModel):
    texts: list[Annotated[str, Field(max_length=MOST_CHARACTERS)]] = Field(
        min_length=1, max_length=MOST_TEXTS
    )


class Response(BaseModel):
    embeddings: list[list[float]]


def create_app() -> FastAPI:
    app, embedder = FastAPI(title="Embeddings"), Embedder()

    @app.post("/embed")
    async def embed(request: Request) -> Response:
        try:  # At the deadline the run is cancelled, which frees its cores for other requests.
            vectors = await asyncio.wait_for(embedder.embed_async(request.texts), DEADLINE_SECONDS)
        except asyncio.TimeoutError:
            raise HTTPException(503, "the service is too busy; try again later") from None
        return Response(embeddings=vectors.tolist())

    return app
